"""From a model's name to a GGUF file on this machine. Only the first time uses the network."""

import contextlib
import errno
import re
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock
from huggingface_hub import constants

from bcrew_adapters.llm.local.catalog import PUBLISHED, CannotLoad, Repo, locate

_BEST_FIRST = ("q4_k_m", "q4_k_s", "q4_0", "q5_k_m", "q6_k", "q8_0")
_NOT_A_WHOLE_MODEL = re.compile(r"mmproj|imatrix|-\d{5}-of-\d{5}")


def gguf_file(name: str) -> Path:
    source = locate(name)
    try:
        path = source if isinstance(source, Path) else _on_disk(source) or _fetch(source)
        _check(path)
    except OSError as error:
        raise CannotLoad(_disk_trouble(error)) from error
    return path


def choose(files: Iterable[str], wanted: str) -> str | None:
    """The GGUF file that was asked for, or else the best trade of size for quality."""
    files = sorted(f for f in files if f.endswith(".gguf") and not _NOT_A_WHOLE_MODEL.search(f))
    if wanted.endswith(".gguf"):
        return wanted if wanted in files else None
    marks = [wanted.lower()] if wanted else [*_BEST_FIRST, ".gguf"]
    return next((file for mark in marks for file in files if mark in file.lower()), None)


def _check(path: Path) -> None:
    if not path.is_file():
        raise CannotLoad(f"There is no file {path}. Name a .gguf file, or a repo as owner/name.")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise CannotLoad(f"{path} is not a GGUF file. Download it again, or name another.")


def _disk_trouble(error: OSError) -> str:
    if error.errno in {errno.ENOSPC, errno.EDQUOT}:
        return f"The disk is full at {constants.HF_HOME}. Free space, or set HF_HOME elsewhere."
    return f"{error}. Check its permissions, or set HF_HOME to a folder that you can write to."


def _converted(repo: Repo) -> Path:
    return Path(constants.HF_ASSETS_CACHE, "brainstorm-crew", repo.id, "converted.gguf")


def _on_disk(repo: Repo) -> Path | None:
    if not repo.file and _converted(repo).exists():
        return _converted(repo)
    repo = PUBLISHED.get(repo, repo)
    folder = Path(constants.HF_HUB_CACHE, f"models--{repo.id.replace('/', '--')}")
    files = {
        path.relative_to(snapshot).as_posix(): path
        for snapshot in folder.glob("snapshots/*")
        for path in snapshot.rglob("*.gguf")
        if path.exists()
    }
    chosen = choose(files, repo.file)
    return files[chosen] if chosen else None


def _fetch(repo: Repo) -> Path:
    folder = _converted(repo).parent
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "fetch.lock"):
        # Another process may have done the work while we waited.
        if path := _on_disk(repo):
            return path
        if repo in PUBLISHED:
            with contextlib.suppress(CannotLoad):
                return _download(PUBLISHED[repo])
        return _download(repo)


def _download(repo: Repo) -> Path:
    # These take a second to import, which a model that is already here need not wait for.
    from bcrew_adapters.llm.local import convert, hub

    files = hub.list_files(repo.id)
    if chosen := choose(files, repo.file):
        return hub.download(repo.id, chosen)
    weights = [file for file in files if re.fullmatch(r"model(-\d+-of-\d+)?\.safetensors", file)]
    if repo.file or not weights or not set(convert.NEEDED) <= set(files):
        what = repo.file or "a model that can be run"
        raise CannotLoad(f"{repo.id} does not hold {what}. Name a repo's single-file GGUF model.")
    small = [file for file in (*convert.NEEDED, convert.TEMPLATE) if file in files]
    # Reading the plan refuses a model that we cannot convert, before its weights are fetched.
    plan = convert.read_plan({file: hub.download(repo.id, file, bar=False) for file in small})
    convert.write_gguf(plan, [hub.download(repo.id, file) for file in weights], _converted(repo))
    return _converted(repo)
