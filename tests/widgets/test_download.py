"""A download has the page's counts, and is described in the page's words."""

import re
import warnings

import numpy as np
import pytest

import voxlens as vx
from widget_user import click_download, downloaded, enter, words

FORMATS = ["ply", "laz", "las", "pcd", "csv", "npz", "portable ply", "portable pcd"]
PYTHON = re.compile(r"vx\.|np\.|=|\[|write |download\.")


@pytest.fixture(autouse=True)
def shown_warnings():
    """The page shows the warnings that Python does."""
    with warnings.catch_warnings(record=True, action="always"):
        yield


def page_count(dashboard, coloring, label):
    enter(dashboard, "Colour by", coloring)
    return int(
        re.search(rf"{label}: ([\d,]+) point", words(dashboard.analysis))[1].replace(",", "")
    )


def page_counts(dashboard):
    names = ("outliers", "Outliers"), ("isolated", "Isolated"), ("clusters", "Noise")
    return [page_count(dashboard, *name) for name in names]


def file_counts(saved):
    return [saved["outlier"].sum(), saved["isolated"].sum(), (saved["cluster"] == -1).sum()]


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_has_the_pages_counts(cloud, format, tmp_path):
    cloud.points[20:60], cloud.points[3, 2] = np.nan, 90
    cloud["classification"][100:110], cloud["withheld"] = 7, np.arange(3000) % 100 == 99
    cloud["colors"] = cloud["colors"].astype(np.uint16) * 257
    cloud.metadata["operator"] = "north crew"
    dashboard = vx.explore(cloud, 1)
    counts, on_opening = page_counts(dashboard), words(dashboard, "warnings")
    assert all(counts)
    saved = downloaded(dashboard, "all points", format, tmp_path)
    assert file_counts(saved) == counts
    assert len(saved) == (3000 - 41 if format in ("laz", "las") else 3000)
    assert not PYTHON.search(words(dashboard, "warnings").replace(on_opening, ""))
    assert len(downloaded(dashboard, "voxels", format, tmp_path)) == len(dashboard.grid)
    assert not PYTHON.search(words(dashboard, "warnings").replace(on_opening, ""))


def test_a_depth_cameras_scan_as_laz(scan_path, tmp_path):
    dashboard = vx.explore(scan_path("office1.pcd"))
    count = page_count(dashboard, "outliers", "Outliers")
    saved = downloaded(dashboard, "all points", "laz", tmp_path)
    assert (len(saved), saved["outlier"].sum(), count) == (254_456, 7616, 7616)
    said = words(dashboard, "warnings")
    assert "office1-annotated.laz has the 254,456 finite points" in said
    assert "52,744 not finite" in said


@pytest.mark.parametrize("suffix", ["ply", "pcd"])
def test_the_advice_on_types_names_a_format_of_the_page(rng, suffix, tmp_path):
    colors = rng.integers(0, 256, (50, 3), np.uint8)
    cloud = vx.PointCloud(rng.random((50, 3)), {"colors": colors.astype(np.uint16) * 257})
    dashboard = vx.explore(cloud, 1)
    downloaded(dashboard, "all points", suffix, tmp_path)
    advised = re.search("the format “(.+?)”", words(dashboard, "warnings"))[1]
    saved = downloaded(dashboard, "all points", advised, tmp_path)
    np.testing.assert_array_equal(saved["colors"], colors, strict=True)
    assert not words(dashboard, "warnings")


@pytest.mark.parametrize(("dims", "name"), [(2, "a"), (3, "a" * 32)])
def test_a_refusal_names_a_format_that_works(rng, dims, name, tmp_path):
    dashboard = vx.explore(vx.PointCloud(rng.random((50, dims)), {name: np.ones((50, 5))}), 1)
    enter(dashboard, "Format", "laz")
    assert not click_download(dashboard, tmp_path)
    advised = re.fullmatch(
        r"point cloud-1.laz: .*choose the format “(.+)”", words(dashboard, "message")
    )
    assert name in downloaded(dashboard, "voxels", advised[1], tmp_path)
