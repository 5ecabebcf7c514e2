"""A tiny test runner for the sample repository, which starts twenty times faster than pytest.

It really runs each `test_*` function and writes a JUnit report. Tests that depend on how pytest
itself behaves use pytest instead.
"""

import os
import sys


def cases(file):
    scope = {}
    try:
        with open(file) as source:  # noqa: PTH123
            exec(source.read(), scope)
    except ImportError as error:
        failure = f'<error message="collection failure">E  ImportError: {error}</error>'
        yield f'<testcase file="{file}">{failure}</testcase>'
        return
    module = file.removesuffix(".py").replace("/", ".")
    for name in (name for name in scope if name.startswith("test_")):
        try:
            scope[name]()
            failure = ""
        except Exception as error:
            print(f"{file}::{name} failed: {error!r}")
            failure = "<failure/>"
        yield f'<testcase file="{file}" classname="{module}" name="{name}">{failure}</testcase>'


if __name__ == "__main__":
    # pathlib alone would triple the start-up time.
    names = sorted(name for name in os.listdir("tests") if name.startswith("test_"))  # noqa: PTH208
    report = "".join(case for name in names for case in cases(f"tests/{name}"))
    with open(os.environ["BCREW_TEST_REPORT"], "w") as stream:  # noqa: PTH123
        stream.write(f"<testsuite>{report}</testsuite>")
    sys.exit("<failure" in report or "<error" in report)
