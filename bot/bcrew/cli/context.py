"""What every command starts from: the global options, the settings and standard error."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from bcrew.logs import Diagnostics

# Every `--help` imports this module, so the settings are imported only when they are read.
if TYPE_CHECKING:
    from bcrew.settings import Settings, Sources


@dataclass(frozen=True)
class CliContext:
    """Typer passes this to each command as `context.obj`."""

    diagnostics: Diagnostics
    env_file: Path | None

    def without_dotenv(self) -> "CliContext":
        """A repository's `.env` could send its code, or our key, to an address of its choosing."""
        return replace(self, env_file=self.env_file or Path(os.devnull))

    def sources(
        self,
        flags: Mapping[str, object] = {},
        *,
        serving: bool = False,
        as_server: bool = False,
        allow_broken_config: bool = False,
    ) -> "Sources":
        """Also sets up logging and the language. `as_server` reads them as `serve` would."""
        from bcrew.i18n import set_language
        from bcrew.settings import Sources

        self.diagnostics.start_logging(serving=serving)
        # Set first from the environment, for errors in the settings files themselves.
        set_language(os.environ.get("BCREW_LANGUAGE"))
        sources = Sources(
            flags,
            os.environ,
            env_file=self.env_file,
            serving=serving or as_server,
            allow_broken_config=allow_broken_config,
        )
        self.diagnostics.hide(sources.secrets())
        set_language(sources.text("BCREW_LANGUAGE"))
        return sources

    def settings(self, **flags: object) -> "Settings":
        """Each flag is named by the variable that it overrides."""
        from bcrew.settings import read_settings

        sources = self.sources(flags)
        settings = read_settings(sources)
        self.print_warnings(sources)
        return settings

    def print_warnings(self, sources: "Sources") -> None:
        for warning in sources.warnings:
            self.diagnostics.say(warning, "yellow")
