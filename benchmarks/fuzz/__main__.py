"""Usage: python -m benchmarks.fuzz TARGET [libFuzzer's options, such as -max_total_time=60]"""

import sys
from importlib import import_module

_INSTRUMENTED = ["bcrew", "bcrew_adapters", "bcrew_agents", "bcrew_engine", "markdown_it"]


def main() -> None:
    atheris = import_module("atheris")  # Not a dependency of the project.
    with atheris.instrument_imports(include=_INSTRUMENTED):
        from benchmarks.fuzz.targets import TARGETS, WORDS

    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
    target = TARGETS[sys.argv.pop(1)]

    def run(data: bytes) -> None:
        # Coverage cannot see into a regular expression, so high bytes stand for pieces of syntax.
        text = "".join(chr(it) if it < 128 else WORDS[it % len(WORDS)] for it in data)
        try:
            target(text)
        except Exception:
            print(f"Failed on {text!r}", flush=True)
            raise

    atheris.Setup([sys.argv[0], "-timeout=5", *sys.argv[1:]], run)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
