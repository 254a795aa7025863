"""Which module serves which file name."""

import importlib
import os
import re
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple


class Format(NamedTuple):
    name: str
    reader: str
    writer: str | None = None
    takes_columns: bool = False


# Longer suffixes come before those that end them.
FORMATS = {
    ".las": Format("LAS", "_las", "_las_writer"),
    ".laz": Format("LAS", "_las", "_las_writer"),
    ".copc": Format("LAS", "_las"),
    ".ply": Format("PLY", "_ply", "_ply_writer"),
    ".pcd": Format("PCD", "_pcd", "_pcd_writer"),
    ".csv": Format("text", "_text", "_csv_writer", takes_columns=True),
    ".txt": Format("text", "_text", takes_columns=True),
    ".xyz": Format("text", "_text", takes_columns=True),
    ".pts": Format("text", "_text", takes_columns=True),
    ".tsv": Format("text", "_text", takes_columns=True),
    ".asc": Format("text", "_text", takes_columns=True),
    ".npy": Format("NPY", "_npy", takes_columns=True),
    ".npz": Format("NPZ", "_npz", "_npz", takes_columns=True),
    ".pcd.bin": Format("nuScenes", "_bin", takes_columns=True),
    ".bin": Format("KITTI", "_bin", takes_columns=True),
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
    "gzip": rb"\x1f\x8b\x08[\x00\x08]",
    "Git LFS pointer": rb"version https://git-lfs",
    "HTML": rb"(?i)\s*<(!doctype html|html)",
}


def as_path(path: Any) -> Path:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path is a {type(path).__name__}; expected a file name")
    return Path(os.fsdecode(path))


def suffix_of(path: Path, *, writing: bool = False) -> str:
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


def check_label(suffix: str, start: bytes) -> None:
    """Refuse a file that begins as another format does. Headerless ones would accept anything."""
    expected = FORMATS[suffix].name
    for name, signature in SIGNATURES.items():
        if name != expected and re.match(signature, start):
            rename = [other for other, format in FORMATS.items() if format.name == name]
            advice = f"rename it to end in {rename[0]}" if rename else "voxlens does not read that"
            raise ValueError(f"the name says {expected}, but the content is {name}; {advice}")
