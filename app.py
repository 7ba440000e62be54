"""Serve the page: `python app.py [--host H] [--port N]`."""

import sys

from workbench.cli import main

if __name__ == "__main__":
    sys.exit(main(["ui", *sys.argv[1:]]))
