"""voxlens explore."""

import argparse
import sys
from pathlib import Path

from voxlens.cli._options import add_device, add_scan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scan(parser)
    parser.add_argument(
        "--after",
        type=Path,
        metavar="FILE",
        help="a later scan of the same place, to show the change; --columns applies to both",
    )
    parser.add_argument(
        "--port", type=_port, default=0, metavar="P", help="on 127.0.0.1 (default: any free one)"
    )
    parser.add_argument("--no-browser", action="store_true", help="only print the URL")
    add_device(parser)


def run(args: argparse.Namespace) -> int:
    from voxlens.io import read_chunks
    from voxlens.runtime import choose_device, require

    # A wrong name or format should fail here, and not in a browser.
    if args.file and not len(next(read_chunks(args.file, 1000, columns=args.columns))):
        raise ValueError(f"{args.file} has no points, so there is nothing to explore")
    if args.after:
        from voxlens.inspection import Scan

        Scan.of(args.file, args.columns).before(args.after, args.columns)
    device = args.device and str(choose_device(args.device))
    file = args.file and str(args.file)

    # jsonschema would spend over a second on this optional grammar, which Voilà has no use for.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    require("voila", "notebook")
    from voxlens.cli._server import serve

    given = {"path": file, "voxel_size": args.voxel_size, "device": device, "columns": args.columns}
    given["after"] = args.after and str(args.after)
    serve(given, args.port, open_browser=not args.no_browser)
    return 0


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"got {text!r}; expected a port from 0 to 65535")
    return int(text)
