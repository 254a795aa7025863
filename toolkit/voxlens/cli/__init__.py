"""The `voxlens` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import functools
import importlib
import os
import sys
import warnings
from collections.abc import Sequence

from voxlens import __version__
from voxlens.cli._messages import explain, say

__all__ = ["main"]

_COMMANDS = {
    "explore": "look at a scan, its hash table and its neighbours in a browser",
    "inspect": "voxelize, pool and interpolate a scan, and report how it went",
    "downsample": "reduce scans of any size to one point for each voxel",
    "convert": "join, reproject, crop or retile scans of any size, or change their format",
    "info": "say what scans hold: their points, bounds, CRS, classes and attributes",
    "annotate": "add outliers, ground, heights, normals and more to tiles, with no seams",
    "compare": "measure the change between two surveys, and whether it is significant",
    "raster": "make one map of the surface, terrain, canopy or density of tiles",
    "doctor": "list and test the devices, and say how to get what is missing",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line. Returns 0, 2 for wrong usage, or 1 for any other failure."""
    try:
        status = _run(argv)
        sys.stdout.flush()
        return status
    except SystemExit as stop:  # argparse has said why
        return int(stop.code or 0)
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt as interrupt:
        say("; ".join(["interrupted", *getattr(interrupt, "__notes__", ())]))
    except Exception as error:
        say(f"error: {explain(error)}")
    return 1


def _run(argv: Sequence[str] | None) -> int:
    """Only the command that is asked for is imported."""
    parser = argparse.ArgumentParser(
        prog="voxlens",
        description="Inspect, convert, downsample, classify, compare and map point clouds.",
    )
    parser.add_argument("--version", action="version", version=f"voxlens {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary, add_help=False)
    chosen, rest = parser.parse_known_args(argv)

    module = importlib.import_module(f"voxlens.cli._{chosen.command}")
    summary = _COMMANDS[chosen.command]
    description = f"{summary[0].upper()}{summary[1:]}."
    parser = argparse.ArgumentParser(prog=f"voxlens {chosen.command}", description=description)
    module.add_arguments(parser)
    args = parser.parse_args(rest)

    @functools.cache  # a tile may be read several times
    def warn(message: str) -> None:
        if "portable" in args:
            message = message.replace("vx.write(..., portable=True)", "--portable")
        say(f"warning: {message}")

    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: warn(str(message))
        return module.run(args)
