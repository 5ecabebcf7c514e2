"""The `bcrew` command."""

import gc
import sys


def main() -> None:
    # At the default of 700, the collector keeps walking modules and records that are here to stay.
    gc.set_threshold(50_000)
    # Imported here, so that Ctrl-C while the libraries load gives no traceback either.
    try:
        from bcrew.cli.boundary import run

        run()
    except KeyboardInterrupt:
        sys.exit(130)
