"""Plain NumPy versions of the kernels, written from the documented rules and for small inputs."""

import itertools

import numpy as np

from caching import cached_by_value


def assert_same(actual, expected):
    """Equal in shape, dtype and every value, with NaN equal to NaN."""
    if isinstance(expected, tuple):
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def coordinate_dtype(*arrays):
    narrow = all(array.dtype in (np.float16, np.float32) for array in arrays)
    return np.dtype(np.float32 if narrow else np.float64)


def squared_distances(points, queries):
    """(m, n), and NaN where the point or the query is not finite."""
    dtype = coordinate_dtype(points, queries)
    points, queries = points.astype(dtype), queries.astype(dtype)
    total = np.zeros((len(queries), len(points)), dtype)
    with np.errstate(all="ignore"):
        for axis in range(points.shape[1]):
            offset = queries[:, axis, None] - points[:, axis]
            total += offset * offset
    total[~np.isfinite(queries).all(axis=1)] = np.nan
    total[:, ~np.isfinite(points).all(axis=1)] = np.nan
    return total


@cached_by_value
def nearest_squared(points, queries, k):
    squared = squared_distances(points, queries)
    squared = np.pad(squared, [(0, 0), (0, k)], constant_values=np.nan)
    order = np.argsort(squared, axis=1, kind="stable")[:, :k]  # NaN sorts last
    nearest = np.take_along_axis(squared, order, axis=1)
    absent = np.isnan(nearest)
    return np.where(absent, np.inf, nearest), np.where(absent, -1, order).astype(np.int32)


def knn(points, queries, k):
    squared, indices = nearest_squared(points, queries, k)
    return np.sqrt(squared), indices


def radius(points, queries, reach, max_neighbors=None):
    distances, indices = knn(points, queries, max_neighbors or len(points))
    with np.errstate(over="ignore"):
        inside = (indices >= 0) & (distances <= distances.dtype.type(reach))
    splits = np.concatenate([[0], np.cumsum(inside.sum(axis=1))]).astype(np.int64)
    return distances[inside], indices[inside], splits


def blend_weights(distances, indices, power):
    distances = distances.astype(np.float64)
    weights = np.where(indices >= 0, 1 / (distances + 1e-8) ** power, 0)
    weights = np.where(distances[:, :1] == 0, distances == 0, weights)
    with np.errstate(invalid="ignore"):
        return weights / weights.sum(axis=1, keepdims=True)


def interpolate(points, values, queries, k=3, power=1.0):
    """In float64, whatever the values' dtype."""
    distances, indices = knn(points, queries, k)
    return np.einsum("mk,mk...->m...", blend_weights(distances, indices, power), values[indices])


def three_nn(queries, points):
    found = [nearest_squared(p, q, 3) for p, q in zip(points, queries, strict=True)]
    return np.stack([d for d, _ in found]), np.stack([np.maximum(i, 0) for _, i in found])


def three_interpolate(features, indices, weights):
    return np.stack(
        [(f[:, i] * w).sum(axis=2) for f, i, w in zip(features, indices, weights, strict=True)]
    )


def three_interpolate_grad(grad, indices, weights, length):
    out = np.zeros((len(grad), length, grad.shape[1]), grad.dtype)
    for batch in range(len(grad)):
        np.add.at(out[batch], indices[batch], weights[batch, :, :, None] * grad[batch].T[:, None])
    return out.transpose(0, 2, 1)


@cached_by_value
def furthest_point_sampling(points, sample_size):
    chosen = np.zeros((len(points), sample_size), np.int32)
    for cloud, samples in zip(points, chosen, strict=True):
        gaps = np.where(np.isfinite(cloud).all(axis=1), np.inf, -1)
        for step in range(1, sample_size):
            gaps = np.fmin(gaps, squared_distances(cloud, cloud[samples[step - 1], None])[0])
            samples[step] = gaps.argmax()
    return chosen


@cached_by_value
def furthest_points(cloud, count, start=0):
    gaps, chosen = np.where(np.isfinite(cloud).all(axis=1), np.inf, -1), []
    for step in range(count):
        chosen.append(start if step == 0 and gaps[start] > 0 else gaps.argmax())
        gaps = np.fmin(gaps, squared_distances(cloud, cloud[chosen[-1], None])[0])
    return np.array(chosen if count == 0 or gaps.max() >= 0 else [-1] * count, np.int32)


def ball_query(points, centers, reach, nsample):
    out = np.zeros((*centers.shape[:2], nsample), np.int32)
    for batch in range(len(points)):
        squared = squared_distances(points[batch], centers[batch])
        for row, inside in zip(out[batch], squared < squared.dtype.type(reach) ** 2, strict=True):
            if len(found := np.flatnonzero(inside)[:nsample]):
                row[:] = found[0]
                row[: len(found)] = found
    return out


def index_add(dst, index, src, axis=0):
    out = dst.copy()
    np.add.at(np.moveaxis(out, axis, 0), index, np.moveaxis(src, axis, 0).astype(dst.dtype))
    return out


def _mode(column):
    values, counts = np.unique(column, return_counts=True)
    return values[counts.argmax()]


@cached_by_value
def index_reduce(src, index, size=None, reduce="sum", axis=0, fill=0):
    """Rows with a negative index are left out, as a grid leaves out its dropped points."""
    rows = np.moveaxis(src, axis, 0)
    dtype = src.dtype
    if dtype.kind in "biu" and reduce in ("sum", "mean"):
        dtype = np.dtype(np.int64 if reduce == "sum" else np.float64)
    wide = np.promote_types(dtype, np.float64) if dtype.kind in "fc" else dtype
    combine = {
        "sum": lambda group: group.astype(wide).sum(axis=0),
        "mean": lambda group: group.astype(wide).mean(axis=0),
        "min": lambda group: group.min(axis=0),
        "max": lambda group: group.max(axis=0),
        "first": lambda group: group[0],
        "mode": lambda group: np.apply_along_axis(_mode, 0, group),
    }[reduce]
    size = int(index.max()) + 1 if size is None else size
    out = np.full((size, *rows.shape[1:]), fill, dtype)
    for row in np.unique(index[index >= 0]):
        out[row] = combine(rows[index == row])
    return np.moveaxis(out, 0, axis)


def voxel_keys(points, voxel_size, origin=0):
    dtype = coordinate_dtype(points)
    valid = np.isfinite(points).all(axis=1)
    cells = np.floor(
        (points.astype(dtype) - np.asarray(origin, dtype)) / np.asarray(voxel_size, dtype)
    )
    return np.where(valid[:, None], cells, 0).astype(np.int64), valid


@cached_by_value
def voxelize(points, voxel_size, origin=0):
    """`(keys, counts, inverse)`."""
    keys, valid = voxel_keys(points, voxel_size, origin)
    numbers = {}
    inverse = np.full(len(points), -1, np.int32)
    inverse[valid] = [numbers.setdefault(tuple(key), len(numbers)) for key in keys[valid].tolist()]
    distinct = np.array(list(numbers), np.int64).reshape(-1, points.shape[1])
    return distinct, np.bincount(inverse[valid]).astype(np.int32), inverse


def adjacent_voxels(keys, connectivity):
    most_steps = {4: 1, 8: 2, 6: 1, 18: 2, 26: 3}[connectivity]
    offsets = itertools.product((-1, 0, 1), repeat=keys.shape[1])
    offsets = np.array([step for step in offsets if 0 < np.count_nonzero(step) <= most_steps])
    return voxels_at(keys, offsets)


@cached_by_value
def voxels_at(keys, offsets):
    numbers = {tuple(key): number for number, key in enumerate(keys.tolist())}
    around = (keys[:, None] + offsets).tolist()
    return np.array([[numbers.get(tuple(key), -1) for key in row] for row in around], np.int32)


def least_of_each(scores, inverse):
    """For each voxel, the first of its points that has the least score."""
    order = np.lexsort((scores, inverse))
    return order[np.searchsorted(inverse[order], np.arange(inverse.max() + 1))].astype(np.int32)
