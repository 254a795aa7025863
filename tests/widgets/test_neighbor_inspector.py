import numpy as np
import pytest
from scipy.spatial import KDTree

import voxlens as vx
from widget_user import canvas, click_point, control, enter, words


def test_neighbours_weights_and_blend(rng, device):
    points, queries, values = rng.random((300, 3)), rng.random((50, 3)), rng.random(300)
    inspector = vx.widgets.NeighborInspector(points, queries, values, device=device)
    enter(inspector, "Neighbours", 5)
    assert click_point(inspector, 17) == inspector.query == 17
    distances, indices = KDTree(points).query(queries[17], 5)
    np.testing.assert_array_equal(inspector.indices, indices)
    np.testing.assert_allclose(inspector.distances, distances)
    np.testing.assert_allclose(inspector.weights, (1 / distances) / (1 / distances).sum(), 1e-6)
    assert inspector.value == vx.interpolate(points, values, queries, 5, device=device)[17]
    assert f"Query 17 gets value = {inspector.value:.4g}" in words(inspector)


def test_the_worst_come_in_order(rng):
    points, queries = rng.random((300, 2)), rng.random((500, 2))
    inspector = vx.widgets.NeighborInspector(points, queries)
    inspector.query = int(KDTree(points).query(queries, 3)[0][:, -1].argmin())
    for expected in np.argsort(-KDTree(points).query(queries, 3)[0][:, -1])[:3]:
        control(inspector, "Next worst").click()
        assert inspector.query == expected


def test_compare_finds_what_is_wrong_and_lets_ties_and_order_be():
    points = np.indices((8, 8, 8), float).reshape(3, -1).T  # a lattice, full of ties
    queries = points[:100] + 0.5
    theirs = KDTree(points).query(queries, 4)[1][:, ::-1].copy()
    assert (np.sort(theirs) != np.sort(vx.knn(points, queries, 4)[1])).any()
    assert vx.widgets.NeighborInspector(points, queries, compare=theirs).mismatches == []
    theirs[3, 0], theirs[20, 1], theirs[30, 2], theirs[40, 0] = 511, theirs[20, 0], -1, 512
    inspector = vx.widgets.NeighborInspector(points, queries, compare=theirs)
    assert (inspector.k, inspector.mismatches) == (4, [3, 20, 30, 40])
    inspector.query = 3
    assert "wrong for 4 of 100 queries, among them this one" in words(inspector)
    assert words(inspector, "table").count("wrong") == 1


def test_batches_as_the_pointnet_operators_have_them(rng):
    points, queries = rng.random((2, 40, 3), np.float32), rng.random((2, 60, 3), np.float32)
    features = rng.random((2, 5, 40), np.float32)
    theirs = vx.ops.three_nn(queries, points)[1]
    theirs[1, 9] = theirs[1, 9, 0]
    inspector = vx.widgets.NeighborInspector(points, queries, features, compare=theirs)
    assert inspector.mismatches == []
    enter(inspector, "Batch", 1)
    assert inspector.mismatches == [9]
    np.testing.assert_array_equal(inspector.indices, theirs[1, 0])
    expected = features[1][:, inspector.indices] @ inspector.weights
    np.testing.assert_allclose(inspector.value, expected, 1e-5)


def test_as_many_channels_as_points_are_refused_with_a_way_on(rng):
    points, features = rng.random((2, 16, 3)), rng.random((2, 16, 16))
    with pytest.raises(ValueError, match=r"\(B, n, C\) or \(B, C, n\).*swapaxes"):
        vx.widgets.NeighborInspector(points, points + 0.1, features)
    inspector = vx.widgets.NeighborInspector(
        points, points + 0.1, features.swapaxes(1, 2)[..., None]
    )
    expected = features[0][:, inspector.indices] @ inspector.weights
    np.testing.assert_allclose(inspector.value[:, 0], expected)


def test_too_few_points_and_a_query_that_is_not_finite():
    queries = [[0, 0, 0], [np.nan, 0, 0]]
    inspector = vx.widgets.NeighborInspector([[0, 0, 0], [1, 0, 0]], queries, [4, 8])
    assert (inspector.indices.tolist(), inspector.weights.tolist()) == ([0, 1, -1], [1, 0, 0])
    inspector.query = 1
    assert inspector.value is None
    assert "it is not finite" in words(inspector)
    assert "no finite point" in words(vx.widgets.NeighborInspector(np.empty((0, 3)), queries))


def test_a_bad_index_keeps_the_last_good_one(rng):
    inspector = vx.widgets.NeighborInspector(rng.random((9, 3)), rng.random((5, 3)))
    enter(inspector, "Query", 5)
    assert words(inspector, "message") == "Query is 5; expected 0 to 4"
    assert (inspector.query, control(inspector, "Query").value) == (0, "5")
    with pytest.raises(ValueError, match="k is 0"):
        inspector.k = 0
    inspector.k = 40
    assert control(inspector, "Neighbours").value == len(inspector.indices) == 40


def test_refresh_reads_changed_arrays():
    points = np.array([[0.0, 0], [5, 0]])
    inspector = vx.widgets.NeighborInspector(points, [[1, 0]])
    points[0] = 9
    inspector.k = 1
    assert inspector.indices.tolist() == [0]
    inspector.refresh()
    assert inspector.indices.tolist() == [1]


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("queries", np.zeros((4, 2))),
        ("queries", np.zeros((0, 3))),
        ("values", np.zeros(5)),
        ("compare", np.zeros((3, 3), int)),
        ("compare", np.zeros((4, 3))),
    ],
)
def test_arguments_are_checked(argument, value):
    arguments = {"points": np.zeros((6, 3)), "queries": np.zeros((4, 3)), argument: value}
    with pytest.raises((ValueError, TypeError), match=f"^{argument} has"):
        vx.widgets.NeighborInspector(**arguments)


def test_the_worst_start_over_after_a_change_and_back_retraces_them(rng):
    points, queries = rng.random((300, 2)), rng.random((500, 2))
    inspector = vx.widgets.NeighborInspector(points, queries)
    for _ in range(3):
        control(inspector, "Next worst").click()
    inspector.k, began, camera = 4, inspector.query, canvas(inspector).camera
    worst = np.argsort(-KDTree(points).query(queries, 4)[0][:, -1])
    for label, rank in (("Next worst", 1), ("Next worst", 2), ("Back", 1)):
        control(inspector, label).click()
        assert inspector.query == worst[rank - 1]
        assert f"number {rank} among the worst" in words(inspector)
    assert canvas(inspector).camera != camera
    assert canvas(inspector).camera[3:6] == canvas(inspector).marks["dots"][0][0]
    control(inspector, "Back").click()
    assert inspector.query == began
