"""Guesses the set-up and test commands from a repository's committed files."""

import json
import shlex
import shutil
import tomllib
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

_PYTEST = "python3 -m pytest"
_FOR_TESTS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = (
    "requirements.txt",
    *(f"requirements{mark}{name}.txt" for name in _FOR_TESTS for mark in "-_/"),
    *(f"{name}-requirements.txt" for name in _FOR_TESTS),
)
_NODE_INSTALLS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "package-lock.json": "npm ci",
}
_OTHERS = {
    "Cargo.toml": ("cargo fetch", "cargo test --no-fail-fast"),
    "go.mod": ("go mod download", "go test ./..."),
}


def detect(
    files: Collection[str], read: Callable[[str], str], *, own_runner: bool
) -> tuple[str, str]:
    """Returns the set-up command and the test command. Either may be empty.

    `own_runner` means that the user gave a test command, so pytest is not installed for its own
    sake.
    """
    if any(name in files for name in ("pyproject.toml", "setup.py", *_REQUIREMENTS)):
        return _python(files, _parsed(tomllib.loads, read("pyproject.toml"))), _PYTEST
    if "test" in _table(_parsed(json.loads, read("package.json")), "scripts"):
        found = (command for lock, command in _NODE_INSTALLS.items() if lock in files)
        return next(found, "npm install --no-package-lock"), "npm test"
    if other := next((commands for name, commands in _OTHERS.items() if name in files), None):
        return other
    if any(name.endswith(".py") for name in files):
        return "" if own_runner else _python(files, {}), _PYTEST
    return "", "make test" if "\ntest:" in f"\n{read('Makefile')}" else ""


def _python(files: Collection[str], pyproject: dict[str, Any]) -> str:
    project, has_uv = _table(pyproject, "project"), shutil.which("uv")
    extras = [name for name in _FOR_TESTS if name in _table(project, "optional-dependencies")]
    if has_uv and "uv.lock" in files:
        options = "".join(f" --extra {name}" for name in extras)
        return f"uv sync --frozen{options} && uv pip install pytest"
    wanted = ["pytest", *(part for it in _REQUIREMENTS if it in files for part in ("-r", it))]
    groups = _table(pyproject, "dependency-groups")
    wanted += [it for name in _FOR_TESTS for it in groups.get(name, ()) if isinstance(it, str)]
    if project or "build-system" in pyproject or "setup.py" in files:
        wanted += ["-e", f".[{','.join(extras)}]" if extras else "."]
    if has_uv:
        return f"uv venv -q .venv && uv pip install -q {shlex.join(wanted)}"
    return f"python3 -m venv .venv && .venv/bin/python -m pip install -q {shlex.join(wanted)}"


def _parsed(parse: Callable[[str], object], text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        return _table({"": parse(text)}, "")
    return {}


def _table(fields: dict[str, Any], key: str) -> dict[str, Any]:
    return found if isinstance(found := fields.get(key), dict) else {}
