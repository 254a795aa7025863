"""Made-up clouds, each hard in its own way, and arrays that are laid out awkwardly."""

import numpy as np


def _uniform(rng, n, dims):
    return rng.uniform(-1, 1, (n, dims))


def _lattice(rng, n, dims):
    """Nearly every distance is tied with others."""
    return rng.integers(-4, 5, (n, dims)) / 4


def _duplicates(rng, n, dims):
    return _uniform(rng, 7, dims)[rng.integers(7, size=n)]


def _line(rng, n, dims):
    return _uniform(rng, n, dims) * np.eye(dims)[-1]


def _crowded(rng, n, dims):
    """A speck that holds most points, and outliers that stretch the bounding box."""
    scale = rng.choice([1e-7, 1, 1e7], (n, 1), p=[0.9, 0.09, 0.01])
    return _uniform(rng, n, dims) * scale


def _nested(rng, n, dims):
    """Dense at every scale, so that no one grid fits."""
    return _uniform(rng, n, dims) * 2.0 ** rng.integers(-40, 10, (n, 1))


def _map_coordinates(rng, n, dims):
    return 20 * _uniform(rng, n, dims) + [5e5, 4.9e6, 100][:dims]


def _holed(rng, n, dims):
    points = _uniform(rng, n, dims)
    holes = rng.random(points.shape) < 0.1
    points[holes] = rng.choice([np.nan, np.inf, -np.inf], holes.sum())
    return points


_MAKERS = {
    "uniform": _uniform,
    "lattice": _lattice,
    "duplicates": _duplicates,
    "line": _line,
    "crowded": _crowded,
    "nested": _nested,
    "map": _map_coordinates,
    "holed": _holed,
}
SHAPES = tuple(_MAKERS)


def make_cloud(rng, shape, n, dims=3, dtype=np.float32):
    return _MAKERS[shape](rng, n, dims).astype(dtype)


def _read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def _unaligned(array):
    moved = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def _field(array):
    records = np.zeros(len(array), [("flag", "u1"), ("value", array.dtype, array.shape[1:])])
    records["value"] = array
    return records["value"]


# Each gives an equal array in new memory.
LAYOUTS = {
    "columns": lambda a: np.concatenate([a, a[..., :1]], axis=-1)[..., :-1],
    "every other row": lambda a: np.repeat(a, 2, axis=0)[::2],
    "transposed": lambda a: a.T.copy().T,
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "unaligned": _unaligned,
    "record field": _field,
    "read-only": _read_only,
}
