"""A `Mesh` as it leaves for a file, a pickle or another library."""

import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import voxlens as vx
from volume.support import SMALL, SMALL_SHAPE, UTM, VIEW, arrays_of, differences, example

TRIANGLE = vx.Mesh(np.eye(3), np.array([[0, 1, 2]]))


@pytest.fixture(scope="module", params=[True, False], ids=["coloured", "plain"])
def mesh(request):
    """At map coordinates, where float32 would not do."""
    found = example("host", request.param).mesh()
    return dataclasses.replace(found, vertices=found.vertices + UTM)


def test_the_dtypes(device):
    dtypes = [array.dtype for array in arrays_of(example(device).mesh()).values()]
    assert dtypes == [np.float64, np.int32, np.float32, np.uint8]


def test_open3d_reads_the_file(mesh, tmp_path):
    open3d = pytest.importorskip("open3d")
    mesh.write(path := tmp_path / "mesh.ply")
    found = open3d.io.read_triangle_mesh(str(path))
    assert_array_equal(found.vertices, mesh.vertices)
    assert_array_equal(found.triangles, mesh.faces)
    assert_array_equal(found.vertex_normals, mesh.normals)
    assert found.has_vertex_colors() == (mesh.colors is not None)
    if mesh.colors is not None:
        assert_allclose(found.vertex_colors, mesh.colors / 255)


def test_read_gives_the_vertices_and_the_faces_end_the_file(mesh, tmp_path):
    mesh.write(str(path := tmp_path / "mesh.PLY"))
    cloud = vx.read(path)
    faces = np.frombuffer(path.read_bytes()[-13 * len(mesh.faces) :], "u1, (3,)<i4")
    found = vx.Mesh(cloud.points, faces["f1"], cloud["normals"], cloud.attributes.get("colors"))
    assert (faces["f0"] == 3).all() and not differences(arrays_of(found), arrays_of(mesh))


def test_writing_warns_of_a_crs(tmp_path):
    with pytest.warns(UserWarning, match="PLY cannot hold the CRS"):
        dataclasses.replace(TRIANGLE, crs="EPSG:26910").write(tmp_path / "mesh.ply")


def test_an_empty_mesh_is_written(tmp_path):
    vx.TSDFVolume(1).mesh().write(tmp_path / "mesh.ply")
    assert len(vx.read(tmp_path / "mesh.ply")) == 0


@pytest.mark.parametrize(
    ("changes", "name", "words"),
    [
        ({}, "mesh.obj", r"must end in \.ply"),
        ({"vertices": np.ones((3, 2))}, "mesh.ply", r"vertices has shape \(3, 2\)"),
        ({"faces": [[0, 1, 3]]}, "mesh.ply", "not among its vertices"),
        ({"faces": [[0, 1, -1]]}, "mesh.ply", "not among its vertices"),
        ({"faces": [[0, 1, 2, 0]]}, "mesh.ply", r"expected \(m, 3\) integers"),
        ({"faces": [[0.0, 1, 2]]}, "mesh.ply", "faces is float64"),
        ({"normals": np.ones((2, 3))}, "mesh.ply", "normals"),
        ({"colors": np.ones((4, 3))}, "mesh.ply", "colors"),
    ],
)
def test_what_cannot_be_written_leaves_no_file(tmp_path, changes, name, words):
    with pytest.raises(ValueError, match=words):
        dataclasses.replace(TRIANGLE, **changes).write(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_to_open3d_is_a_copy_with_everything(mesh):
    pytest.importorskip("open3d")
    theirs = mesh.to_open3d()
    assert not np.shares_memory(theirs.vertex.positions.numpy(), mesh.vertices)
    assert not np.shares_memory(theirs.triangle.indices.numpy(), mesh.faces)
    found = theirs.to_legacy()
    assert_array_equal(found.vertices, mesh.vertices)
    assert_array_equal(found.triangles, mesh.faces)
    assert_array_equal(found.vertex_normals, mesh.normals)
    assert found.is_edge_manifold() and found.has_vertex_colors() == (mesh.colors is not None)
    if mesh.colors is not None:
        assert_allclose(found.vertex_colors, mesh.colors / 255)


def test_to_open3d_takes_an_empty_mesh_and_warns_of_a_crs():
    pytest.importorskip("open3d")
    assert len(vx.TSDFVolume(1).mesh().to_open3d().vertex.positions) == 0
    with pytest.warns(UserWarning, match="cannot hold the CRS"):
        dataclasses.replace(TRIANGLE, crs="EPSG:26910").to_open3d()


def test_a_pickle_holds_everything_and_has_a_version(mesh):
    mesh = dataclasses.replace(mesh, crs="EPSG:26910", up="-y")
    found = pickle.loads(stored := pickle.dumps(mesh))
    assert not differences(arrays_of(found), arrays_of(mesh)) and b"_mesh" not in stored
    assert (found.crs, found.up) == (mesh.crs, "-y")
    with pytest.raises(ValueError, match="this mesh"):
        vx.Mesh.__new__(vx.Mesh).__setstate__(mesh.__getstate__() | {"version": 2})


def test_tensors_give_a_mesh_of_tensors_that_leaves_as_any_other(device, tmp_path):
    torch = pytest.importorskip("torch")
    depth, volumes = np.ones(SMALL_SHAPE, np.float32), []
    for first in depth, torch.from_numpy(depth):
        volumes.append(vx.TSDFVolume(0.05, device=device))
        volumes[-1].add_depth(first, SMALL, VIEW)
        volumes[-1].add_depth(depth, SMALL, VIEW, color=np.ones((*SMALL_SHAPE, 3)))
    expected, found = (volume.mesh() for volume in volumes)
    results = *arrays_of(found).values(), *volumes[1].render(SMALL, VIEW, (2, 2)).values()
    assert {type(array) for array in results} == {torch.Tensor}
    assert not differences(arrays_of(pickle.loads(pickle.dumps(found))), arrays_of(expected))
    found.write(tmp_path / "mesh.ply")
    assert_array_equal(vx.read(tmp_path / "mesh.ply").points, expected.vertices)
