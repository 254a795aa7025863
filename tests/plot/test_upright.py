"""A depth camera's cloud is drawn as the camera saw it."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.spatial.transform import Rotation

import voxlens as vx
from voxlens.cloud import up_axis

CAMERA = {"viewpoint": [0, 0, 0, 0, 1, 0, 0]}


def drawn(cloud, **options):
    return vx.plot.scan(cloud, ax=Figure().add_subplot(), **options)


@pytest.mark.parametrize("name", ["office1.pcd", "table_mug.pcd"])
def test_the_rows_and_columns_of_the_cameras_image_keep_their_directions(scan_path, name):
    cloud = vx.read(scan_path(name))
    seen = np.flatnonzero(np.isfinite(cloud["x"]))
    row, column = np.divmod(seen, 640)
    small = vx.voxel_downsample(cloud, 0.03)
    overview = vx.plot.overview(small, vx.voxelize(small, 0.1))
    for ax in (drawn(cloud), drawn(cloud[::50]), drawn(small), *overview.axes[::2]):
        assert (ax.get_xlabel()[0], ax.get_ylabel()[0]) == ("x", "y")
        right, up = ax.transData.transform(cloud.points[seen, :2]).T
        assert np.corrcoef(right, column)[0, 1] > 0.8
        assert np.corrcoef(up, row)[0, 1] < -0.8


@pytest.mark.parametrize("metadata", [{}, CAMERA])
@pytest.mark.parametrize("view", ["xy", "xz", "yz"])
def test_no_view_is_mirrored(view, metadata):
    hidden = np.eye(3)["xyz".index((set("xyz") - set(view)).pop())]
    colors = [[1.0, 0, 0], [0, 0, 1]]
    cloud = vx.PointCloud([hidden, -hidden], {"colors": colors}, metadata=metadata)
    ax = drawn(cloud, view=view)
    right, up = (np.eye(3)["xyz".index(label[0])] for label in (ax.get_xlabel(), ax.get_ylabel()))
    up = -up if ax.yaxis_inverted() else up
    towards_eye = hidden if ax.collections[0].get_facecolor()[-1][0] == 1 else -hidden
    assert np.cross(right, up).tolist() == towards_eye.tolist()
    assert [0, -1, 0] in (up.tolist(), towards_eye.tolist()) or not metadata


@pytest.mark.parametrize(
    ("axis", "degrees", "up"), [("x", 10, "-y"), ("y", 170, "-y"), ("x", -90, "z"), ("x", 180, "z")]
)
def test_a_cloud_that_was_levelled_is_no_longer_the_cameras(axis, degrees, up):
    cloud, matrix = vx.PointCloud(np.eye(3), metadata=CAMERA), np.eye(4)
    matrix[:3, :3] = Rotation.from_euler(axis, degrees, degrees=True).as_matrix()
    assert (up_axis(cloud.transformed(matrix)), up_axis(cloud)) == (up, "-y")
