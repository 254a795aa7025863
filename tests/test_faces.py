"""A package's `__init__` is its whole face. import-linter checks the order of the packages."""

import ast
from pathlib import Path

TOOLKIT = Path(__file__).parents[1] / "toolkit"


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def is_private_to_another(name, importer):
    parts = name.split(".")
    private = any(part.startswith("_") and not part.endswith("__") for part in parts)
    return parts[0] == "voxlens" and private and parts[1] != importer


def test_no_package_imports_what_is_private_to_another():
    paths = [path.relative_to(TOOLKIT) for path in (TOOLKIT / "voxlens").rglob("*.py")]
    assert len(paths) > 100
    assert [
        (str(path), name)
        for path in paths
        for name in imported_names(TOOLKIT / path)
        if is_private_to_another(name, path.parts[1])
    ] == []
