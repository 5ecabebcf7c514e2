"""What a command prints goes to a model, and it can print a file that the tools would not show."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from dotenv import dotenv_values

from bcrew_adapters.workspace.git import Git
from bcrew_engine.builder.contracts import Outcome
from bcrew_engine.builder.scope import is_private
from bcrew_engine.text import printable

_NOISE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|(?m:^-+ generated xml file: .*\n)")
_NAMED_IN_SOURCE = re.compile(r"[^\[]*\.py(?:::\w+)*(?=\[|$)")
_SHORTEST_SECRET = 8


def private_files(git: Git) -> list[Path]:
    """Folders that git knows nothing of, such as `node_modules`, are not entered."""
    names = git.names("ls-files", "--cached", "--others", "--directory")
    return [file for name in names if is_private(name) and (file := git.folder / name).is_file()]


def secrets_in(files: Iterable[Path]) -> Iterator[str]:
    for file in files:
        with file.open(errors="replace") as stream:
            values = dotenv_values(None, stream, interpolate=False)
        for name, value in values.items():
            for line in (value or "").splitlines():
                # By itself, a short value would be found in all sorts of text.
                yield line if len(line) >= _SHORTEST_SECRET else f"{name}={line}"


@dataclass(frozen=True)
class Mask:
    worktree: Path
    secrets: Collection[str]

    def text(self, text: str) -> str:
        """With paths from the root, as a model's tools take them."""
        text = printable(_NOISE.sub("", text))
        text = text.replace(f"{self.worktree}/", "").replace(str(self.worktree), ".")
        for secret in sorted(self.secrets, key=lambda it: (-len(it), it)):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
        return text.strip()

    def outcomes(self, outcomes: Mapping[str, Outcome]) -> dict[str, Outcome]:
        """A Python test's own name stays: the gates match it with source that the model reads."""
        masked: dict[str, Outcome] = {}
        for case, outcome in outcomes.items():
            own = found[0] if (found := _NAMED_IN_SOURCE.match(case)) else ""
            name = own + self.text(case[len(own) :])
            # Cases that differ only in a secret must stay apart.
            while name in masked:
                name += "[again]"
            masked[name] = outcome
        return masked
