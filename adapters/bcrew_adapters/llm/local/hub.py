"""The Hugging Face hub, with its failures put in our words."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import HfApi, constants, errors, hf_hub_download
from tqdm import tqdm

from bcrew_adapters.llm.local.catalog import CannotLoad

_LISTING_TIMEOUT_S = 30


def list_files(repo: str) -> list[str]:
    with _translated(repo):
        info = HfApi().model_info(repo, timeout=_LISTING_TIMEOUT_S)
    return [sibling.rfilename for sibling in info.siblings or ()]


def download(repo: str, file: str, *, bar: bool = True) -> Path:
    class Bar(tqdm):  # type: ignore[type-arg]
        def __init__(self, **options: Any) -> None:
            label = f"Downloading {repo.partition('/')[2]}"
            options.update(bar_style(label), disable=not bar)
            super().__init__(**options)

    with _translated(repo):
        return Path(hf_hub_download(repo, file, tqdm_class=Bar))


def bar_style(label: str) -> dict[str, Any]:
    """In a log file a bar is a line for each redraw, so there it is redrawn seldom."""
    return {"desc": label, "mininterval": 0.2 if sys.stderr.isatty() else 10}


@contextmanager
def _translated(repo: str) -> Iterator[None]:
    try:
        yield
    except errors.GatedRepoError as error:
        fix = f"Accept its terms at {constants.ENDPOINT}/{repo} and set HF_TOKEN."
        raise CannotLoad(f"{repo} is gated. {fix}") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        fix = "Check the name, or set HF_TOKEN if it is private."
        raise CannotLoad(f"The hub has no repo {repo}. {fix}") from error
    except errors.HfHubHTTPError as error:
        fix = "Try again later, or name another model."
        raise CannotLoad(
            f"The hub answered {error.response.status_code} for {repo}. {fix}"
        ) from error
    except errors.OfflineModeIsEnabled as error:
        raise CannotLoad(f"{repo} is not downloaded yet. Unset HF_HUB_OFFLINE once.") from error
    except (httpx2.HTTPError, errors.LocalEntryNotFoundError) as error:
        fix = "Check the connection, or name a .gguf file that you have."
        raise CannotLoad(f"Could not download {repo} from {constants.ENDPOINT}. {fix}") from error
