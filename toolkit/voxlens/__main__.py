"""`python -m voxlens`."""

import sys

from voxlens.cli import main

if __name__ == "__main__":
    sys.exit(main())
