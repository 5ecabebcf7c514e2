"""What every command starts from."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bcrew.logs import Diagnostics

if TYPE_CHECKING:
    from bcrew.settings import Settings
    from bcrew.sources import Sources


@dataclass(frozen=True)
class Invocation:
    diagnostics: Diagnostics
    env_file: Path | None

    def sources(self, *, serving: bool = False, **flags: object) -> "Sources":
        from bcrew.sources import Sources
        from bcrew.wording import set_language

        self.diagnostics.start_logging(serving=serving)
        sources = Sources(flags, os.environ, env_file=self.env_file, serving=serving)
        self.diagnostics.hide(sources.secrets())
        set_language(sources.text("BCREW_LANGUAGE"))
        return sources

    def settings(self, **flags: object) -> "Settings":
        from bcrew.settings import read_settings

        sources = self.sources(serving=False, **flags)
        settings = read_settings(sources)
        self.warn(sources)
        return settings

    def warn(self, sources: "Sources") -> None:
        for warning in sources.warnings:
            self.diagnostics.say(warning, "yellow")
