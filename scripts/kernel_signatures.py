"""Writes voxlens/runtime/kernels.py from the C++ headers. A test checks that it is current."""

import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
NATIVE, MODULE = ROOT / "native", ROOT / "toolkit" / "voxlens" / "runtime" / "kernels.py"
PREAMBLE = """\
# Made by scripts/kernel_signatures.py from the headers in native/, which document each entry.
# ruff: noqa: E501
# fmt: off
# mypy: disable-error-code="empty-body, assignment"
\"""The kernels' signatures, for `Call.run`, and their structs, enums and constants.\"""

from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np


class Memory(Protocol):
    address: int
    dtype: np.dtype
"""
RECORD = """\
class {name}(NamedTuple):
{fields}

    @classmethod
    def from_row(cls, row: np.ndarray) -> "{name}":
        return cls({parts})"""
PLAIN = {"void": "None", "bool": "bool", "double": "float", "DType": "np.dtype"}
PLAIN |= {"Typed": "Memory", "Indices": "Memory | None"}
PLAIN |= dict.fromkeys(["int", "Index", "Row", "uint8_t", "int64_t", "uint64_t"], "int")
TYPE = r"(?:const )?[\w:]+(?:<[^<>]*>)?\*?"


def python_type(cpp: str) -> str:
    outer, _, inner = cpp.removesuffix(">").partition("<")
    if outer == "Optional":
        return "Memory | None"
    if outer == "std::pair":
        return f"tuple[{', '.join(map(python_type, inner.split(', ')))}]"
    if outer in ("std::vector", "std::array"):
        return f"tuple[{python_type(inner.partition(',')[0])}, ...]"
    return "Memory" if cpp.endswith("*") else PLAIN.get(cpp, cpp)


def constant_name(cpp: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cpp.removeprefix("k")).upper()


def headers(path: Path, seen: set[Path]) -> Iterator[str]:
    """Yields the text of each header that a file includes, without comments, dependencies first."""
    for name in re.findall(r'#include "(.+)"', path.read_text(encoding="utf-8")):
        if (header := NATIVE / name) not in seen:
            seen.add(header)
            yield from headers(header, seen)
            yield re.sub(r"//.*", "", header.read_text(encoding="utf-8"))


def launchers(text: str, bound: list[str]) -> Iterator[str]:
    line = " ".join(text.split())
    for name in bound:
        (result, arguments), *_ = re.findall(rf"({TYPE}) {name}\( ?Executor& exec(.*?)\);", line)
        typed = [f"{n}: {python_type(t)}" for t, n in re.findall(rf", ({TYPE}) (\w+)", arguments)]
        parameters = ", ".join(typed).replace("from:", "source:")
        yield f"def {name}({parameters}, /) -> {python_type(result)}: ..."


def structs(text: str, used_in: str) -> list[str]:
    found: list[str] = []
    for name, body in reversed(re.findall(r"^struct (\w+) \{(.*?)^\};", text, re.M | re.S)):
        if name not in PLAIN and re.search(rf": {name}\b", used_in + "".join(found)):
            members = re.findall(rf"^  ({TYPE})\s+([\w, ]+);", body, re.M)
            fields = [f"    {n}: {python_type(t)}" for t, ns in members for n in ns.split(", ")]
            found.insert(0, "\n".join([f"class {name}(NamedTuple):", *fields]))
    return found


def records(text: str) -> Iterator[str]:
    """Yields a class for each struct template that holds only numbers and arrays of its type T.

    A kernel writes such a struct as a row of an array, and `from_row` names the parts of that row.
    """
    member = r"\s*T (\w+)(?:\[(\d+)\])?;"
    for name, body, *_ in re.findall(
        rf"^template <class T>\nstruct (\w+) \{{((?:{member})+)\s*\}};", text, re.M
    ):
        fields, parts, start = [], [], 0
        for field, length in re.findall(member, body):
            stop = start + int(length or 1)
            fields.append(f"    {field}: {'np.ndarray' if length else 'float'}")
            parts.append(f"row[{start}:{stop}]" if length else f"float(row[{start}])")
            start = stop
        yield f"{constant_name(name)}_LENGTH = {start}"
        yield RECORD.format(name=name, fields="\n".join(fields), parts=", ".join(parts))


def enums(text: str) -> Iterator[str]:
    for name, body in re.findall(r"^enum class (\w+)[^{]*\{(.*?)\}", text, re.M | re.S):
        names = map(constant_name, re.findall(r"\w+", body))
        members = [f"    {member} = {number}" for number, member in enumerate(names)]
        yield "\n".join([f"class {name}(IntEnum):", *members])


def module() -> str:
    bindings, seen = sorted((NATIVE / "bindings").glob("*.cpp")), set()
    text = "".join(header for path in bindings for header in headers(path, seen))
    sources = "".join(path.read_text(encoding="utf-8") for path in bindings)
    functions = "\n".join(launchers(text, re.findall(r"VX_BIND\(module, (\w+)\)", sources)))
    numbers = re.findall(r"^inline constexpr \w+ (k\w+) = (-?\d+);", text, re.M)
    constants = "\n".join(f"{constant_name(name)} = {value}" for name, value in numbers)
    classes = *enums(text), *structs(text, functions), *records(text)
    blocks = PREAMBLE.strip(), constants, *classes, functions
    return "\n\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    MODULE.write_text(module(), encoding="utf-8")
