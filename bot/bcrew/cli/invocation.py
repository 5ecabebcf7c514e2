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

    def sources(
        self, *, serving: bool = False, as_served: bool = False, **flags: object
    ) -> "Sources":
        """`as_served` reads them as `serve` would, without starting its log."""
        from bcrew.i18n import set_language
        from bcrew.sources import Sources

        self.diagnostics.start_logging(serving=serving)
        # So that a file which cannot be read is complained of in that language too.
        set_language(os.environ.get("BCREW_LANGUAGE"))
        sources = Sources(flags, os.environ, env_file=self.env_file, serving=serving or as_served)
        self.diagnostics.hide(sources.secrets())
        set_language(sources.text("BCREW_LANGUAGE"))
        return sources

    def settings(self, **flags: object) -> "Settings":
        from bcrew.settings import read_settings

        sources = self.sources(serving=False, as_served=False, **flags)
        settings = read_settings(sources)
        self.warn(sources)
        return settings

    def warn(self, sources: "Sources") -> None:
        for warning in sources.warnings:
            self.diagnostics.say(warning, "yellow")
