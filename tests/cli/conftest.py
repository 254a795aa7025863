from typing import NamedTuple

import pytest

from voxlens.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def failed_with(self, *words):
        """Status 1 and a single line, which holds all the words."""
        lines = self.err.splitlines()
        return self.status == 1 and len(lines) == 1 and all(word in lines[0] for word in words)


@pytest.fixture
def voxlens(capsys):
    """Runs a command line in this process."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run
