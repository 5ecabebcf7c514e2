"""Which model or file a local model's name means. Nothing here uses the network."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

LARGE = "HuggingFaceTB/SmolLM3-3B"
MEDIUM = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SMALL = "HuggingFaceTB/SmolLM2-360M-Instruct"

MEMORY_NEEDED_GIB = {LARGE: 4, MEDIUM: 4, SMALL: 0}
"""The models that `auto` may mean, best first.

The medium one saves no memory, because its cache of the prompt is much larger.
"""

_PART = r"[A-Za-z0-9][\w.-]*"
_HUB_NAME = re.compile(rf"({_PART}/{_PART})(?::(\S+)|/(\S+\.gguf))?", re.ASCII)
_QUANTIZATIONS_BEST_FIRST = ("q4_k_m", "q4_k_s", "q4_0", "q5_k_m", "q6_k", "q8_0")
_NOT_A_WHOLE_MODEL = re.compile(r"mmproj|imatrix|-\d{5}-of-\d{5}")


class CannotLoad(Exception):
    """A model cannot be fetched or started."""

    def __init__(self, cause: str, fix: str) -> None:
        """Each argument is one sentence."""
        super().__init__(f"{cause} {fix}")
        self.cause = cause


class HubUnreachable(CannotLoad):
    """The hub is down or cannot be reached, so asking it for another model would fail too."""


@dataclass(frozen=True)
class Repo:
    id: str
    file: str = ""
    """A GGUF file's name, or a part of it such as `Q4_K_M`."""


READY_GGUF = {
    Repo(LARGE): Repo("ggml-org/SmolLM3-3B-GGUF", "q4_k_m"),
    Repo(MEDIUM): Repo(f"{MEDIUM}-GGUF", "q4_k_m"),
    Repo(SMALL): Repo(f"{SMALL}-GGUF", "q8_0"),
}
"""Official GGUF files, which are much smaller downloads than the safetensors."""


def candidates(name: str, memory_bytes: int) -> list[str]:
    """The models to try, in order. Only `auto` has more than one."""
    if name != "auto":
        return [name]
    return [model for model, gib in MEMORY_NEEDED_GIB.items() if gib * 2**30 <= memory_bytes]


def locate(name: str) -> Path | Repo:
    """A name that could be either is a path if its first folder exists."""
    hub = _HUB_NAME.fullmatch(name)
    if not hub or hub[1].lower().endswith(".gguf"):
        return Path(name).expanduser()
    if hub[3] and Path(name.partition("/")[0]).is_dir():
        return Path(name)
    return Repo(hub[1], hub[2] or hub[3] or "")


def choose_gguf(files: Iterable[str], wanted: str) -> str | None:
    """The file that was asked for, or else the one with the best balance of size and quality."""
    files = sorted(f for f in files if f.endswith(".gguf") and not _NOT_A_WHOLE_MODEL.search(f))
    if wanted.endswith(".gguf"):
        return wanted if wanted in files else None
    parts = [wanted.lower()] if wanted else [*_QUANTIZATIONS_BEST_FIRST, ".gguf"]
    return next((file for part in parts for file in files if part in file.lower()), None)
