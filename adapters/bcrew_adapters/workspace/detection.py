"""Works out the commands that set up, test and add packages, from a repository's files."""

import json
import re
import shlex
import shutil
import tomllib
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

from bcrew_engine.builder.ports import Installation, ToolRefused

_PYTEST = "python3 -m pytest"
_FOR_TESTS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = (
    "requirements.txt",
    *(f"requirements{mark}{name}.txt" for name in _FOR_TESTS for mark in "-_/"),
    *(f"{name}-requirements.txt" for name in _FOR_TESTS),
)
_PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", *_REQUIREMENTS)
_NODE_INSTALLS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "package-lock.json": "npm ci",
}
_OTHERS = {
    "Cargo.toml": ("cargo fetch", "cargo test --no-fail-fast"),
    "go.mod": ("go mod download", "go test ./..."),
}

# By manifest: a name in its registry, which excludes shorthands for a file or a git repository.
_NAMES = {
    "package.json": r"(?:@[\w.-]+/)?[\w.-]+(?:@[\^~]?\w[\w.*+-]*)?",
    "Cargo.toml": r"[\w-]+(?:@[\^~]?\d[\w.*+-]*)?",
    "go.mod": r"[\w-]+(?:\.[\w-]+)+(?:/[\w.-]+)+(?:@\w[\w.+-]*)?",
}
_PYTHON_NAME = r"[\w.-]+(?:\[[\w,-]+\])?(?:[=~!<>][^@/]+)?"
_ARCHIVE = re.compile(r"\.(?:whl|zip|tar|t[gblx]z|gz|bz2|xz|lz|lzma|zst)(?:\[|$)", re.IGNORECASE)
# uv would copy the index that these variables name into pyproject.toml.
_UV_ADD = "env -u UV_INDEX -u UV_DEFAULT_INDEX uv add -q --frozen"
# By manifest, then by lock file: the command that records packages, and that which installs them.
_ADDS = {
    "package.json": {
        "pnpm-lock.yaml": ("pnpm add --ignore-scripts", _NODE_INSTALLS["pnpm-lock.yaml"]),
        "yarn.lock": ("yarn add", _NODE_INSTALLS["yarn.lock"]),
        "npm-shrinkwrap.json": ("npm install --ignore-scripts", "npm install --no-save"),
        "package-lock.json": ("npm install --ignore-scripts", "npm install --no-save"),
    },
    "Cargo.toml": {"Cargo.lock": ("cargo add", "cargo fetch")},
    "go.mod": {"go.sum": ("go get", "go mod download")},
}


def detect(
    files: Collection[str], read: Callable[[str], str], *, own_runner: bool
) -> tuple[str, str]:
    """Returns the set-up command and the test command. Either may be empty.

    `own_runner` means that the user gave a test command, so pytest is not installed for its own
    sake.
    """
    if any(name in files for name in _PYTHON_MANIFESTS):
        return _python(files, _parsed(tomllib.loads, read("pyproject.toml"))), _PYTEST
    if "test" in _table(_parsed(json.loads, read("package.json")), "scripts"):
        found = (command for lock, command in _NODE_INSTALLS.items() if lock in files)
        return next(found, "npm install --no-package-lock"), "npm test"
    if other := next((commands for name, commands in _OTHERS.items() if name in files), None):
        return other
    if any(name.endswith(".py") for name in files):
        return "" if own_runner else _python(files, {}), _PYTEST
    return "", "make test" if "\ntest:" in f"\n{read('Makefile')}" else ""


def installation(
    packages: Sequence[str], files: Collection[str], read: Callable[[str], str]
) -> Installation:
    """Picks the language as `detect` does. Raises `ToolRefused` for a name that is not of it."""
    declares_python = any(name in files for name in _PYTHON_MANIFESTS)
    manifest = "" if declares_python else next((it for it in _NAMES if it in files), "")
    for package in packages:
        is_name = re.fullmatch(_NAMES.get(manifest, _PYTHON_NAME), package)
        if not is_name or package.startswith(("-", ".")) or _ARCHIVE.search(package):
            raise ToolRefused(f"{package} is not a package's name for {manifest or 'Python'}")
    names = shlex.join(packages)
    if not manifest:
        return _python_installation(names, files, _parsed(tomllib.loads, read("pyproject.toml")))
    locks = _ADDS[manifest]
    lock = next((it for it in locks if it in files), list(locks)[-1])
    record, install = locks[lock]
    # Go cannot build without its go.sum. Any other lock file is kept only if the user has one.
    kept = (manifest, lock) if lock in files or manifest == "go.mod" else (manifest,)
    return Installation(f"{record} {names}", kept, install)


def _python_installation(
    names: str, files: Collection[str], pyproject: dict[str, Any]
) -> Installation:
    has_uv, project = shutil.which("uv"), _table(pyproject, "project")
    if has_uv:
        venv, pip = "uv venv -q --system-site-packages .venv", "uv pip install -q --python .venv"
    else:
        venv = "python3 -m venv --system-site-packages .venv"
        pip = ".venv/bin/python -m pip install -q"
    install = f"{{ test -d .venv || {venv}; }} && {pip} {names}"
    if foreign := [it for it in ("poetry.lock", "pdm.lock", "Pipfile.lock") if it in files]:
        raise ToolRefused(f"{foreign[0]} cannot be updated, so the user must add the package")
    declares = bool(project) and "dependencies" not in project.get("dynamic", ())
    if declares and has_uv and "uv.lock" in files:
        record = f"{_UV_ADD} {names} && uv lock -q"
        return Installation(record, ("pyproject.toml", "uv.lock"), install)
    if declares and has_uv and ("dependencies" in project or "requirements.txt" not in files):
        return Installation(f"{_UV_ADD} {names}", ("pyproject.toml",), install)
    is_package = project or "setup.py" in files or _table(pyproject, "tool").get("poetry")
    if "requirements.txt" in files or (not is_package and any(it.endswith(".py") for it in files)):
        end_last_line = '{ test -z "$(tail -c 1 requirements.txt 2>/dev/null)" || echo; }'
        record = f"{{ {end_last_line}; printf '%s\\n' {names}; }} >> requirements.txt"
        return Installation(record, ("requirements.txt",), install)
    raise ToolRefused(
        "pyproject.toml can be changed only if uv is installed"
        if declares
        else "this repository has no manifest that can be changed, so the user must add the package"
    )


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
