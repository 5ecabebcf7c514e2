"""Finds a model's GGUF file on this machine. Only a model that is missing is downloaded."""

import errno
import sys
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import constants

from bcrew_adapters.llm.local.catalog import (
    LARGE,
    MEMORY_NEEDED_GIB,
    READY_GGUF,
    CannotLoad,
    HubUnreachable,
    Repo,
    candidates,
    choose_gguf,
    locate,
)


def find_model(name: str, memory_bytes: int) -> tuple[str, Path]:
    """The model's name and file. For `auto`, a line on stderr says why it is not the best model."""
    names = candidates(name, memory_bytes)
    if name == "auto" and names[0] != LARGE:
        _say_fallback(f"{LARGE} needs {MEMORY_NEEDED_GIB[LARGE]} GiB of memory.", names[0])
    return _first_available(names)


def _first_available(names: Sequence[str]) -> tuple[str, Path]:
    best, *smaller = names
    try:
        return best, gguf_file(best)
    except CannotLoad as error:
        # A model that is already here is better than another long download.
        usable = [name for name in smaller if _on_disk(Repo(name))]
        if not usable and not isinstance(error, HubUnreachable):
            usable = smaller
        if not usable:
            raise
        _say_fallback(error.cause, usable[0])
    return _first_available(usable)


def _say_fallback(cause: str, name: str) -> None:
    print(f"{cause} Falling back to the smaller local:{name}.", file=sys.stderr)


def gguf_file(name: str) -> Path:
    source = locate(name)
    try:
        path = source if isinstance(source, Path) else _on_disk(source) or _download_once(source)
        _check_is_gguf(path)
    except OSError as error:
        raise _disk_error(error) from error
    return path


def _check_is_gguf(path: Path) -> None:
    if not path.is_file():
        raise CannotLoad(f"There is no file {path}.", "Name a .gguf file, or a repo as owner/name.")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise CannotLoad(f"{path} is not a GGUF file.", "Download it again, or name another.")


def _disk_error(error: OSError) -> CannotLoad:
    if error.errno in {errno.ENOSPC, errno.EDQUOT}:
        cause = f"The disk is full at {constants.HF_HOME}."
        return CannotLoad(cause, "Free space, or set HF_HOME elsewhere.")
    fix = "Check its permissions, or set HF_HOME to a folder that you can write to."
    return CannotLoad(f"{error}.", fix)


def _converted_path(repo: Repo) -> Path:
    return Path(constants.HF_ASSETS_CACHE, "brainstorm-crew", repo.id, "converted.gguf")


def _on_disk(repo: Repo) -> Path | None:
    if not repo.file and _converted_path(repo).exists():
        return _converted_path(repo)
    repo = READY_GGUF.get(repo, repo)
    folder = Path(constants.HF_HUB_CACHE, f"models--{repo.id.replace('/', '--')}")
    files = {
        path.relative_to(snapshot).as_posix(): path
        for snapshot in folder.glob("snapshots/*")
        for path in snapshot.rglob("*.gguf")
        if path.exists()
    }
    chosen = choose_gguf(files, repo.file)
    return files[chosen] if chosen else None


def _download_once(repo: Repo) -> Path:
    # These imports are slow, and a model that is already on disk does not need them.
    from filelock import FileLock

    from bcrew_adapters.llm.local.download import download_model

    converted = _converted_path(repo)
    converted.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(converted.parent / "fetch.lock"):
        # Another process may have downloaded it while we waited for the lock.
        return _on_disk(repo) or download_model(repo, converted)
