"""What a local model's name means, worked out without the network."""

import re
from dataclasses import dataclass
from pathlib import Path

from bcrew_adapters.llm.local.machine import Machine

SMALL = "HuggingFaceTB/SmolLM2-360M-Instruct"
LARGE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

_LARGE_NEEDS = Machine(cores=4, memory_bytes=6 * 2**30)
_PART = r"[A-Za-z0-9][\w.-]*"
_HUB_NAME = re.compile(rf"({_PART}/{_PART})(?::(\S+)|/(\S+\.gguf))?", re.ASCII)


class CannotLoad(Exception):
    """Its text is one line with the cause and the fix."""


@dataclass(frozen=True)
class Repo:
    id: str
    file: str = ""
    """A GGUF file's name, or a part of it such as `Q4_K_M`."""


PUBLISHED = {
    Repo(SMALL): Repo(f"{SMALL}-GGUF", "q8_0"),
    Repo(LARGE): Repo(f"{LARGE}-GGUF", "q4_k_m"),
}
"""The publisher's own GGUF files, which are far smaller downloads than the safetensors."""


def resolve(name: str, machine: Machine) -> str:
    if name != "auto":
        return name
    roomy = (
        machine.cores >= _LARGE_NEEDS.cores and machine.memory_bytes >= _LARGE_NEEDS.memory_bytes
    )
    return LARGE if roomy else SMALL


def locate(name: str) -> Path | Repo:
    """A name that could be either is a path if its first folder exists."""
    hub = _HUB_NAME.fullmatch(name)
    if not hub or hub[1].lower().endswith(".gguf"):
        return Path(name).expanduser()
    if hub[3] and Path(name.partition("/")[0]).is_dir():
        return Path(name)
    return Repo(hub[1], hub[2] or hub[3] or "")
