"""Small E57 files, with the limits, flags and types that pye57's own writer does not offer."""

import numpy as np

CHANNELS = ("colorRed", "colorGreen", "colorBlue")


def colors(values):
    return dict.fromkeys(CHANNELS, values)


def scan(
    points=None, *, limits=None, white=None, capacity=None, at=None, quaternion=None, **fields
):
    """Whole numbers get a field that holds 0 to their greatest, or to `capacity`."""
    if points is None:
        points = np.ones((len(next(iter(fields.values()))), 3))
    fields = {f"cartesian{axis}": points[:, i] for i, axis in enumerate("XYZ")} | fields
    numbers = {}
    if limits:
        numbers["intensityLimits"] = _ends("intensity", *limits)
    if white:
        numbers["colorLimits"] = {k: v for c in CHANNELS for k, v in _ends(c, 0, white).items()}
    if at:
        numbers["pose"] = {"translation": dict(zip("xyz", at, strict=True))}
    if quaternion is not None:
        numbers["pose"]["rotation"] = dict(zip("wxyz", quaternion, strict=True))
    return fields, numbers, capacity or white


def write_e57(path, *scans, crs=""):
    from pye57 import libe57

    file = libe57.ImageFile(str(path), "w")
    file.extensionsAdd("", libe57.E57_V1_0_URI)
    file.root().set("coordinateMetadata", libe57.StringNode(file, crs))
    file.root().set("data3D", listed := libe57.VectorNode(file, True))

    def node_of(value):
        if not isinstance(value, dict):
            return libe57.FloatNode(file, float(value))
        node = libe57.StructureNode(file)
        for name, child in value.items():
            node.set(name, node_of(child))
        return node

    for fields, numbers, capacity in scans:
        prototype = libe57.StructureNode(file)
        for name, values in fields.items():
            if np.asarray(values).dtype.kind == "f":
                prototype.set(name, libe57.FloatNode(file, 0.0))
            else:
                high = capacity if capacity and name in CHANNELS else max(values)
                prototype.set(name, libe57.IntegerNode(file, 0, min(0, *values), high))
        points = libe57.CompressedVectorNode(file, prototype, libe57.VectorNode(file, True))
        node = node_of(numbers)
        node.set("points", points)
        listed.append(node)
        arrays, buffers = np.array([*fields.values()], float), libe57.VectorSourceDestBuffer()
        if count := arrays.shape[1]:
            for name, array in zip(fields, arrays, strict=True):
                buffers.append(libe57.SourceDestBuffer(file, name, array, count, True, True))
            writer = points.writer(buffers)
            writer.write(count)
            writer.close()
    file.close()
    return path


def _ends(name, low, high):
    return {f"{name}Minimum": low, f"{name}Maximum": high}
