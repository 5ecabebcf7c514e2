"""Reads what a command produced: its JUnit report, and its output with the secrets masked.

The output goes to a model, and a command can print a file that the model's tools would not show.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import get_args
from xml.etree.ElementTree import Element, ParseError, fromstring

from dotenv import dotenv_values

from bcrew_adapters.workspace.git import Git
from bcrew_engine.builder.contracts import Outcome
from bcrew_engine.builder.paths import is_private, is_test
from bcrew_engine.text import printable

_MAX_BYTES = 64 * 2**20
_NOT_WRITTEN_YET = re.compile(r"^E\s+(?:ModuleNotFound|Import|Attribute)Error\b", re.MULTILINE)
_WORST_LAST = get_args(Outcome)

_NOISE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|(?m:^-+ generated xml file: .*\n)")
_NAMED_IN_SOURCE = re.compile(r"[^\[]*\.py(?:::\w+)*(?=\[|$)")
MIN_SECRET_CHARS = 8


def read_report(file: Path) -> dict[str, Outcome] | None:
    if not (data := read_plain_file(file)):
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


def read_plain_file(file: Path) -> bytes:
    """Reads a file that a command wrote. A link, a pipe or a huge file counts as empty."""
    plain = file.is_file() and not file.is_symlink() and file.stat().st_size <= _MAX_BYTES
    return file.read_bytes() if plain else b""


def _name(case: Element) -> str:
    """Returns the test's name in pytest's `file::Class::test` form, if the report allows it."""
    file, group, name = (case.get(key, "") for key in ("file", "classname", "name"))
    if _is_script(name):
        return name
    module = file.removesuffix(".py").replace("/", ".")
    if file.endswith(".py") and not group:
        return file
    if file.endswith(".py") and f"{group}.".startswith(f"{module}."):
        return "::".join([file, *group[len(module) :].split(".")[1:], name])
    # For a decorated or inherited test, `file` names the decorator's or the base class's file.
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


def private_files(git: Git) -> list[Path]:
    """Finds the `.env` files. Untracked folders, such as `node_modules`, are not searched."""
    names = git.names("ls-files", "--cached", "--others", "--directory")
    return [file for name in names if is_private(name) and (file := git.folder / name).is_file()]


def secrets_in(files: Iterable[Path]) -> Iterator[str]:
    for file in files:
        with file.open(errors="replace") as stream:
            values = dotenv_values(None, stream, interpolate=False)
        for name, value in values.items():
            for line in (value or "").splitlines():
                # A short value alone would match unrelated text, so it is masked with its name.
                yield line if len(line) >= MIN_SECRET_CHARS else f"{name}={line}"


@dataclass(frozen=True)
class SecretMask:
    worktree: Path
    secrets: Collection[str]

    def text(self, text: str) -> str:
        """Hides secrets, and makes paths relative to the root, as the model's tools expect."""
        text = printable(_NOISE.sub("", text))
        text = text.replace(f"{self.worktree}/", "").replace(str(self.worktree), ".")
        for secret in sorted(self.secrets, key=lambda it: (-len(it), it)):
            if len(secret) >= MIN_SECRET_CHARS:
                text = text.replace(secret, "[hidden]")
        return text.strip()

    def outcomes(self, outcomes: Mapping[str, Outcome]) -> dict[str, Outcome]:
        """Masks test parameters, but not function names, which the gates match with the source."""
        masked: dict[str, Outcome] = {}
        for case, outcome in outcomes.items():
            own = found[0] if (found := _NAMED_IN_SOURCE.match(case)) else ""
            name = own + self.text(case[len(own) :])
            # Two cases that differ only in a secret must keep different names.
            while name in masked:
                name += "[again]"
            masked[name] = outcome
        return masked
