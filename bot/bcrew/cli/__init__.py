"""The `bcrew` command."""

import sys


def main() -> None:
    # Imported here, so that Ctrl-C while the libraries load gives no traceback either.
    try:
        from bcrew.cli.boundary import run

        run()
    except KeyboardInterrupt:
        sys.exit(130)
