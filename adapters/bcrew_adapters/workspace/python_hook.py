"""Runs as `sitecustomize` in every Python that the test command starts.

An editable install imports the user's checkout instead of the worktree. This puts the worktree
first on `sys.path`, and reports any file that still came from the checkout. It runs in the
project's Python, which may be older than ours.
"""

import atexit
import os
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path


def _is_in_checkout(name: str, checkout: Path, worktree: Path) -> bool:
    path = Path(name).resolve()
    folders = (path, *path.parents)
    ours = {worktree, Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve()} - {checkout}
    ours.add(Path(__file__).resolve().parent)
    inside = (folder for folder in folders if folder in ours or folder == checkout)
    return next(inside, None) == checkout and "site-packages" not in path.parts


def _redirect(checkout: Path, worktree: Path) -> None:
    moved = [entry for entry in sys.path if entry and _is_in_checkout(entry, checkout, worktree)]
    roots = [worktree / Path(entry).resolve().relative_to(checkout) for entry in moved]
    roots += [worktree] if (worktree / "src/__init__.py").exists() else [worktree / "src", worktree]
    rest = [entry for entry in sys.path if entry not in moved]
    # Insert after the standard library, so that a project file cannot replace a module of it.
    place = next((n for n, entry in enumerate(rest) if entry.endswith("-packages")), len(rest))
    sys.path[:] = [*rest[:place], *map(str, roots), *rest[place:]]


def _report(checkout: Path, worktree: Path, report: Path) -> None:
    modules = (it for it in list(sys.modules.values()) if type(it) is type(sys))
    files = (str(vars(module).get("__file__")) for module in modules)
    near = (file for file in files if file.startswith("/") and checkout.name in file)
    strays = [file for file in near if _is_in_checkout(file, checkout, worktree)]
    with suppress(OSError), report.open("a") as stream:
        stream.writelines(f"{file}\n" for file in strays)


def _run_every_test() -> None:
    """Appends `--maxfail=0`, because a `-x` on the command line overrides PYTEST_ADDOPTS."""
    arguments = getattr(sys, "argv", [""])
    as_module = " -m pytest " in " ".join([*getattr(sys, "orig_argv", arguments), ""])
    is_pytest = as_module or Path(arguments[0]).name in ("pytest", "py.test")
    # Leave alone a pytest that was started by one of the project's own tests.
    if is_pytest and "PYTEST_CURRENT_TEST" not in os.environ:
        start = arguments.index("pytest") if "pytest" in arguments else 0
        end = arguments.index("--", start) if "--" in arguments[start:] else len(arguments)
        arguments.insert(end, "--maxfail=0")


def _run_shadowed_sitecustomize() -> None:
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    this = sys.modules.pop(__name__)
    try:
        import_module(__name__)
    except ImportError:
        sys.modules[__name__] = this


if __name__ == "sitecustomize":
    _run_shadowed_sitecustomize()
    _places = [Path(os.environ[f"BCREW_{name}"]) for name in ("CHECKOUT", "WORKTREE", "STRAYS")]
    _redirect(*_places[:2])
    _run_every_test()
    atexit.register(_report, *_places)
