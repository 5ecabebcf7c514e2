"""Downloads a model from the Hugging Face hub, and converts it if the hub has no GGUF file."""

import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import HfApi, constants, errors, hf_hub_download
from tqdm import tqdm

from bcrew_adapters.llm.local import convert
from bcrew_adapters.llm.local.catalog import (
    READY_GGUF,
    CannotLoad,
    HubUnreachable,
    Repo,
    choose_gguf,
)

_WEIGHTS_FILE = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
# At most, eight bits and a shared scale replace each 16-bit weight.
_CONVERTED_SHARE = 0.55


def download_model(repo: Repo, converted: Path) -> Path:
    """Return the model's GGUF file: one from the hub, or `converted` if we had to write one."""
    if repo in READY_GGUF:
        try:
            return download_model(READY_GGUF[repo], converted)
        except (HubUnreachable, _NoSpace):
            raise
        except CannotLoad:
            pass  # A mirror may have only the safetensors.
    with _hub_errors(repo.id):
        info = HfApi().model_info(repo.id, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        files = [sibling.rfilename for sibling in info.siblings or ()]
        if chosen := choose_gguf(files, repo.file):
            return _download_weights(repo.id, [chosen])[0]
        _download_and_convert(repo, files, converted)
    return converted


def _download_and_convert(repo: Repo, files: Sequence[str], target: Path) -> None:
    weights = [file for file in files if _WEIGHTS_FILE.fullmatch(file)]
    if repo.file or not weights or not set(convert.REQUIRED_FILES) <= set(files):
        cause = f"{repo.id} does not hold {repo.file or 'a model that can be run'}."
        raise CannotLoad(cause, "Name a repo's single-file GGUF model.")
    small = [file for file in (*convert.REQUIRED_FILES, convert.TEMPLATE_FILE) if file in files]
    # This refuses a model that we cannot convert, before its weights are downloaded.
    metadata = convert.read_metadata({it: _download(repo.id, it, bar=False) for it in small})
    shards = _download_weights(repo.id, weights, extra_share=_CONVERTED_SHARE)
    progress = partial(tqdm, unit="tensor", **_bar_options("Converting it"))
    convert.write_gguf(metadata, shards, target, progress)


class _NoSpace(CannotLoad):
    pass


def _download_weights(repo: str, files: Sequence[str], *, extra_share: float = 0) -> list[Path]:
    """Say the size first. The disk must also have room for `extra_share` of the files' size."""
    infos = [hf_hub_download(repo, file, dry_run=True) for file in files]
    total = sum(info.file_size or 0 for info in infos)
    missing = sum(info.file_size or 0 for info in infos if info.will_download)
    cache = Path(constants.HF_HUB_CACHE)
    cache.mkdir(parents=True, exist_ok=True)
    needed, free = missing + total * extra_share, shutil.disk_usage(cache).free
    if needed > free:
        cause = f"{repo} needs {_size(needed)} of disk space, and {cache} has {_size(free)}."
        raise _NoSpace(cause, "Free space, or set HF_HOME elsewhere.")
    if missing:
        print(f"Downloading {repo} ({_size(missing)}, only once) to {cache}.", file=sys.stderr)
    return [_download(repo, file) for file in files]


def _size(bytes_: float) -> str:
    return f"{bytes_ / 1e9:.1f} GB" if bytes_ >= 1e9 else f"{bytes_ / 1e6:.0f} MB"


def _download(repo: str, file: str, *, bar: bool = True) -> Path:
    class Bar(tqdm):  # type: ignore[type-arg]
        def __init__(self, **options: Any) -> None:
            options.update(_bar_options(file), disable=not bar)
            super().__init__(**options)

    return Path(hf_hub_download(repo, file, tqdm_class=Bar))


def _bar_options(label: str) -> dict[str, Any]:
    """In a log file each redraw of a progress bar adds a line, so there it is redrawn rarely."""
    return {"desc": label, "mininterval": 0.2 if sys.stderr.isatty() else 10}


@contextmanager
def _hub_errors(repo: str) -> Iterator[None]:
    """Turn the hub client's exceptions into `CannotLoad`."""
    try:
        yield
    except errors.GatedRepoError as error:
        fix = f"Accept its terms at {constants.ENDPOINT}/{repo} and set HF_TOKEN."
        raise CannotLoad(f"{repo} is gated.", fix) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        fix = "Check the name, or set HF_TOKEN if it is private."
        raise CannotLoad(f"The hub has no repo {repo}.", fix) from error
    except errors.OfflineModeIsEnabled as error:
        fix = "Unset HF_HUB_OFFLINE once."
        raise HubUnreachable(f"{repo} is not downloaded yet.", fix) from error
    except (httpx2.HTTPError, errors.LocalEntryNotFoundError) as error:
        raise _request_error(repo, error) from error


def _request_error(repo: str, error: Exception) -> CannotLoad:
    # The client wraps the answer to a failed request for a file's size.
    answers = (it for it in (error, error.__cause__) if isinstance(it, errors.HfHubHTTPError))
    if not (answer := next(answers, None)):
        fix = "Check the connection, or name a .gguf file that you have."
        return HubUnreachable(f"Could not download {repo} from {constants.ENDPOINT}.", fix)
    status = answer.response.status_code
    cause, fix = f"The hub answered {status} for {repo}.", "Try again later, or name another model."
    return HubUnreachable(cause, fix) if status == 429 or status >= 500 else CannotLoad(cause, fix)
