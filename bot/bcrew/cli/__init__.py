"""The `bcrew` command."""

import gc
import sys


def main() -> None:
    # At the default of 700, start-up is slowed by garbage collections that free nothing.
    gc.set_threshold(50_000)
    # Imported here, so that Ctrl-C while the libraries load gives no traceback either.
    try:
        from bcrew.cli.app import run

        run()
    except KeyboardInterrupt:
        sys.exit(130)
