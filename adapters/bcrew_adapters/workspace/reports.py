"""Each test's outcome, from the JUnit XML that a run wrote."""

import re
from pathlib import Path
from typing import get_args
from xml.etree.ElementTree import Element, ParseError, fromstring

from bcrew_engine.builder.contracts import Outcome
from bcrew_engine.builder.scope import is_test
from bcrew_engine.text import printable

_MOST_BYTES = 64 * 2**20
_NOT_WRITTEN_YET = re.compile(r"^E\s+(?:ModuleNotFound|Import|Attribute)Error\b", re.MULTILINE)
_WORST_LAST = get_args(Outcome)


def read_report(file: Path) -> dict[str, Outcome] | None:
    if not (data := left_by_command(file)):
        return None
    try:
        root = fromstring(data)
    except (ParseError, ValueError, LookupError):
        return None
    outcomes: dict[str, Outcome] = {}
    for case in root.iter("testcase"):
        name, outcome = printable(_name(case)), _outcome(case)
        outcomes[name] = max(outcome, outcomes.get(name, outcome), key=_WORST_LAST.index)
    return outcomes


def left_by_command(file: Path) -> bytes:
    """Empty unless it is a plain file: a link or a pipe there would be a trap."""
    plain = file.is_file() and not file.is_symlink() and file.stat().st_size <= _MOST_BYTES
    return file.read_bytes() if plain else b""


def _name(case: Element) -> str:
    """As pytest names a test, where the report allows."""
    file, group, name = (case.get(key, "") for key in ("file", "classname", "name"))
    if _is_script(name):
        return name
    module = file.removesuffix(".py").replace("/", ".")
    if file.endswith(".py") and not group:
        return file
    if file.endswith(".py") and f"{group}.".startswith(f"{module}."):
        return "::".join([file, *group[len(module) :].split(".")[1:], name])
    # A decorated or inherited test's file is where its wrapper or base is.
    if file.endswith(".py") and (parts := re.fullmatch(r"(.+?)((?:\.[A-Z]\w*)*)", group)):
        return "::".join([f"{parts[1].replace('.', '/')}.py", *parts[2].split(".")[1:], name])
    return f"{group}::{name}" if group else name


def _is_script(name: str) -> bool:
    """JavaScript's runners report a file that they cannot load as a test of that name."""
    return is_test(name) and bool(re.search(r"(?:^\S*|^/.*)\.[cm]?[jt]sx?$", name))


def _outcome(case: Element) -> Outcome:
    error = case.find("error")
    if error is not None and error.get("message") == "collection failure":
        return "unloaded" if _NOT_WRITTEN_YET.search(error.text or "") else "broken"
    if error is not None or case.find("failure") is not None:
        return "unloaded" if _is_script(case.get("name", "")) else "failed"
    return "passed" if case.find("skipped") is None else "skipped"
