"""PLY and PCD declare their types, but Open3D and PCL misread all but the usual ones."""

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.io._columns import color_range, harmless_shift


def portability_advice(cloud: PointCloud, suffix: str) -> list[str]:
    unusual = [f"{values.dtype} {name}" for name, values in _unusual(cloud, suffix).items()]
    advice = "vx.write(..., portable=True) gives the types that they expect"
    return [f"Open3D or PCL may misread {', '.join(unusual)}; {advice}"] if unusual else []


def made_portable(
    cloud: PointCloud, suffix: str, losses: list[str], deciding: PointCloud | None = None
) -> PointCloud:
    """The cloud in the usual types. The colours of `deciding`, if given, set the colours' range."""
    changed = {}
    for name, values in _unusual(cloud, suffix).items():
        if name == "colors":
            full = _full_brightness(values if deciding is None else deciding[name])
            changed[name] = _as_bytes(values, full, losses)
        else:
            changed[name] = _as_float32(name, values, losses)
    points = changed.pop("points", cloud.points)
    return PointCloud(points, cloud.attributes | changed, cloud.crs, metadata=cloud.metadata)


def _unusual(cloud: PointCloud, suffix: str) -> dict[str, np.ndarray]:
    usual = {
        ".ply": {"colors": "uint8"},
        ".pcd": {"points": "float32", "normals": "float32", "colors": "uint8"},
    }.get(suffix, {})
    return {
        name: values
        for name, values in (cloud.attributes | {"points": cloud.points}).items()
        if values.dtype.kind in "iuf" and values.shape[1:] == (3,)
        if values.dtype.name != usual.get(name, values.dtype.name)
    }


def colors_as_bytes(colors: np.ndarray) -> np.ndarray:
    """Colours whose white is 1, 255 or 65535, as uint8. NaN is black."""
    return _as_bytes(colors, _full_brightness(colors), [])


def without_overshoot(colors: np.ndarray) -> np.ndarray:
    """Clip float colours that pass black or white a little, as those of a resized image do."""
    if colors.dtype.kind != "f":
        return colors
    low, high = (end.reduce(colors, None, initial=0).item() for end in (np.fmin, np.fmax))
    white = color_range(np.array([high / 2]))  # so up to twice white counts as overshoot
    if white is None or low < -min(white, high) / 4:
        return colors
    return colors.clip(0, min(white, high))


def _full_brightness(colors: np.ndarray) -> int:
    if (full := color_range(colors)) is None:
        known = np.where(np.isnan(colors), 0, colors)
        raise ValueError(
            f"colors runs from {known.min()} to {known.max()}; expected 0 to 1, 255 or 65535"
        )
    return full


def _as_bytes(colors: np.ndarray, full: int, losses: list[str]) -> np.ndarray:
    if (missing := np.isnan(colors)).any():
        losses.append("missing colours as bytes (they become 0)")
        colors = np.where(missing, 0, colors)
    # Some programs widen a byte by 256 and some by 257. The high byte undoes both.
    return (colors // 256 if full == 65535 else np.rint(colors * (255 / full))).astype(np.uint8)


def _as_float32(name: str, values: np.ndarray, losses: list[str]) -> np.ndarray:
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32)
    finite = np.isfinite(values).all(axis=1)
    shift = np.abs(rounded[finite] - values[finite]).max(initial=0)
    if shift > harmless_shift(values[finite]):
        losses.append(
            f"these {name} as float32 (they move by up to {shift:.2g}; subtract an origin first, "
            "or write PLY)"
        )
    return rounded
