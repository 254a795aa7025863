"""Which module serves which file name."""

import importlib
import re
from pathlib import Path
from types import ModuleType
from typing import NamedTuple


class Format(NamedTuple):
    """A file format. Its modules are given by name, since laspy and Arrow are slow to import."""

    name: str
    reader: str
    writer: str | None = None
    takes_columns: bool = False


_TEXT = Format("text", "text._reader", takes_columns=True)
# The first match counts, so ".pcd.bin" comes before ".bin".
FORMATS = {
    ".las": Format("LAS", "las._reader", "las._writer"),
    ".laz": Format("LAS", "las._reader", "las._writer"),
    ".copc": Format("LAS", "las._reader"),
    ".e57": Format("E57", "e57"),
    ".ply": Format("PLY", "ply", "ply"),
    ".pcd": Format("PCD", "pcd", "pcd"),
    ".csv": _TEXT._replace(writer="text._writer"),
    **dict.fromkeys([".txt", ".xyz", ".pts", ".tsv", ".asc"], _TEXT),
    ".npy": Format("NPY", "numpy._npy", takes_columns=True),
    ".npz": Format("NPZ", "numpy._npz", "numpy._npz", takes_columns=True),
    ".pcd.bin": Format("nuScenes", "kitti", takes_columns=True),
    ".bin": Format("KITTI", "kitti", takes_columns=True),
}
WRITTEN_SUFFIXES = tuple(suffix for suffix, format in FORMATS.items() if format.writer)

SIGNATURES = {
    "LAS": rb"LASF",
    "PLY": rb"ply\s*[\r\n]",
    "PCD": rb"# \.PCD|(#.*\n)*(VERSION .*\n)?FIELDS .*\nSIZE ",
    "NPY": rb"\x93NUMPY",
    "NPZ": rb"PK\x03\x04",
    "E57": rb"ASTM-E57",
    "CloudCompare BIN": rb"CCB2",
    "an Esri ASCII raster": rb"(?i)ncols\s+\d+\s+nrows\s",
    "gzip": rb"\x1f\x8b\x08[\x00\x08]",
    "Git LFS pointer": rb"version https://git-lfs",
    "HTML": rb"(?i)\s*<(!doctype html|html)",
}


def suffix_of(path: Path, *, writing: bool = False) -> str:
    if writing and path.name.lower().endswith((".copc.laz", ".copc")):
        raise ValueError(
            f"{path}: voxlens does not write COPC, and PDAL refuses plain LAZ under that name; "
            "use .laz alone"
        )
    known = WRITTEN_SUFFIXES if writing else FORMATS
    for suffix in known:
        if path.name.lower().endswith(suffix):
            return suffix
    raise ValueError(
        f"{path}: cannot {'write' if writing else 'read'} the extension {path.suffix!r}; "
        f"expected one of {', '.join(known)}"
    )


def format_of(path: Path) -> Format:
    return FORMATS[suffix_of(path)]


def load(module: str) -> ModuleType:
    return importlib.import_module(f"voxlens.io.{module}")


def check_label(expected: str, start: bytes) -> None:
    """Refuses a file that begins like another format. A headerless reader would not notice."""
    for name, signature in SIGNATURES.items():
        if name != expected and re.match(signature, start):
            rename = [other for other, format in FORMATS.items() if format.name == name]
            advice = f"rename it to end in {rename[0]}" if rename else "voxlens does not read that"
            raise ValueError(f"the name says {expected}, but the content is {name}; {advice}")
