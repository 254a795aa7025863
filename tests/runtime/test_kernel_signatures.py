"""The typed boundary between Python and the kernels."""

import inspect
import runpy
from pathlib import Path

import pytest

from voxlens.runtime import Call, kernels

ROOT = Path(__file__).parents[2]
LAUNCHERS = [f for f in vars(kernels).values() if getattr(f, "__module__", "") == kernels.__name__]


def test_the_signatures_are_those_of_the_headers():
    written = runpy.run_path(str(ROOT / "scripts" / "kernel_signatures.py"))["module"]()
    assert Path(kernels.__file__).read_text(encoding="utf-8") == written


def test_each_is_bound_and_counts_its_arguments(device):
    launchers = list(filter(inspect.isfunction, LAUNCHERS))
    assert len(launchers) > 40
    for launcher in launchers:
        with pytest.raises(TypeError, match="number of arguments"):
            Call(device).run(launcher)


def test_a_wrong_argument_fails_mypy(tmp_path):
    api = pytest.importorskip("mypy.api")
    calls = [
        "kernels.iota, rows, 3",
        "kernels.iota, 3, rows",
        "kernels.iota, None, 3",
        "kernels.iota, rows",
        "kernels.group_sizes, (rows, rows, rows, 1), 3, rows",
    ]
    lines = [
        "from voxlens.runtime import Array, Call, kernels",
        "def launch(call: Call, rows: Array) -> None:",
        *(f"    call.run({arguments})" for arguments in calls),
    ]
    (tmp_path / "user.py").write_text("\n".join(lines))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        report = api.run([str(tmp_path / "user.py")])[0]
    faulty = {int(line.split(":")[1]) for line in report.splitlines() if ": error:" in line}
    assert faulty == {4, 5, 6, 7}
