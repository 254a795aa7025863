"""Whose neighbours are wrong: batches, a radius, and queries that are the points."""

import numpy as np
import pytest
from scipy.spatial import KDTree

import voxlens as vx
from widget_user import click_point, control, drawn_rows, enter, words

Inspector = vx.widgets.NeighborInspector
SPLITS, QUERY_SPLITS = [0, 200, 200, 202, 500], [0, 30, 30, 40, 100]


@pytest.fixture
def arrays(rng):
    return rng.random((500, 3)), rng.random((100, 3))


def cloud_by_cloud(points, queries, k, local=False):
    found = np.full((len(queries), k), -1)
    for b in (0, 2, 3):
        own, asked = points[SPLITS[b] : SPLITS[b + 1]], slice(*QUERY_SPLITS[b : b + 2])
        rows = KDTree(own).query(queries[asked], k)[1]
        found[asked] = np.where(rows < len(own), rows + (0 if local else SPLITS[b]), -1)
    return found


def test_right_rows_pass_and_a_leak_between_clouds_is_named(arrays, device):
    batch = {"splits": SPLITS, "query_splits": QUERY_SPLITS, "device": device}
    right = cloud_by_cloud(*arrays, 4)
    inspector = Inspector(*arrays, compare=right, **batch)
    assert inspector.mismatches == []
    assert "right for every query" in inspector.summary
    leaking = KDTree(arrays[0]).query(arrays[1], 4)[1]
    leaks = np.flatnonzero((leaking != right).any(axis=1))
    inspector = Inspector(*arrays, compare=leaking, **batch)
    assert inspector.mismatches == leaks.tolist()
    assert f"in another cloud for {len(leaks)}" in inspector.summary
    assert "wrong, in another cloud" in words(inspector, "table")
    right[35, 3] = 0  # where the cloud is too small, and only padding is right
    assert Inspector(*arrays, compare=right, **batch).mismatches == [35]


def test_the_view_shows_the_querys_own_cloud(arrays):
    inspector = Inspector(*arrays, arrays[0][:, 0], splits=SPLITS, query_splits=QUERY_SPLITS)
    inspector.query = 45
    assert (inspector.batch, len(drawn_rows(inspector))) == (3, 60)
    np.testing.assert_array_equal(inspector.indices, cloud_by_cloud(*arrays, 3)[45])
    enter(inspector, "Batch", 2)
    click_point(inspector, 4)
    assert (inspector.query, sorted(inspector.indices)) == (34, [-1, 200, 201])
    assert words(inspector).startswith("Query 34, of cloud 2, gets")
    enter(inspector, "Batch", 1)
    assert words(inspector, "message") == "Batch is 1, a cloud that has no queries"
    inspector.refresh()
    control(inspector, "Next worst").click()
    assert inspector.batch == np.searchsorted(QUERY_SPLITS, inspector.query, "right") - 1


def test_a_radius_makes_padding_right_and_far_neighbours_wrong(arrays):
    distances, unbounded = KDTree(arrays[0]).query(arrays[1], 5)
    bounded = KDTree(arrays[0]).query(arrays[1], 5, distance_upper_bound=0.13)[1]
    short = np.flatnonzero(distances[:, -1] > 0.13).tolist()
    assert 10 < len(short) < 90
    for padded in (bounded, np.where(bounded == 500, bounded[:, :1], bounded)):
        assert Inspector(*arrays, compare=padded, radius=0.13).mismatches == []
        assert "pass radius=" in Inspector(*arrays, compare=padded).summary
    inspector = Inspector(*arrays, compare=unbounded, radius=0.13)
    assert inspector.mismatches == short
    assert f"beyond the radius for {len(short)}" in inspector.summary
    assert inspector.indices[-1] == -1
    assert "no finite point to find within 1e-06" in Inspector(*arrays, radius=1e-6).summary


def test_exclude_self_leaves_out_the_query_but_not_its_copies(arrays):
    points = arrays[0]
    points[1:6] = points[0]
    distances = np.linalg.norm(points[:, None] - points, axis=2) + np.diag([np.inf] * 500)
    others = distances.argsort(axis=1, kind="stable")[:, :3]
    inspector = Inspector(points, points, compare=others, exclude_self=True)
    assert inspector.mismatches == []
    for inspector.query in (1, 5, 100):
        np.testing.assert_array_equal(inspector.indices, others[inspector.query])
    assert "pass exclude_self=True" in Inspector(points, points, compare=others).summary
    others[[2, 300], 0] = 2, 300
    inspector = Inspector(points, points, compare=others, exclude_self=True)
    assert inspector.mismatches == [2, 300]
    assert "the query itself for 2" in inspector.summary


def test_the_summary_names_the_likely_cause(arrays):
    local = cloud_by_cloud(*arrays, 2, local=True)
    summary = Inspector(*arrays, compare=local, splits=SPLITS, query_splits=QUERY_SPLITS).summary
    assert "add splits[b]" in summary
    assert "pass splits=" in Inspector(*arrays, compare=cloud_by_cloud(*arrays, 2)).summary
    points, queries = (np.float32(array + 200) for array in arrays)
    expanded = (queries**2).sum(1)[:, None] - 2 * queries @ points.T + (points**2).sum(1)
    assert "centre the points" in Inspector(points, queries, compare=expanded.argmin(1)).summary


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"splits": [0, 499], "query_splits": [0, 100]}, r"splits\[1\] is 499"),
        ({"splits": SPLITS}, "query_splits is needed"),
        ({"splits": SPLITS, "query_splits": [0, 100]}, "query_splits has 1 clouds"),
        ({"radius": -1}, "radius is -1"),
        ({"exclude_self": True}, "query i to be point i"),
    ],
)
def test_bad_rules_are_refused(arrays, options, said):
    with pytest.raises(ValueError, match=said):
        Inspector(*arrays, **options)


def test_a_cloud_of_the_batch_may_have_no_finite_query(arrays):
    arrays[1][30:40] = np.nan
    inspector = Inspector(*arrays, splits=SPLITS, query_splits=QUERY_SPLITS)
    inspector.batch = 2
    assert (len(drawn_rows(inspector)), inspector.indices.tolist()) == (0, [-1] * 3)
