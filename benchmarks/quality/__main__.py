"""Run fixed topics through the crew and through one call to the same model, and compare them."""

import asyncio
import os
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from bcrew.i18n import error_text
from bcrew.presenter import Presenter
from bcrew.settings import Settings, Sources, read_settings
from bcrew.wiring import load_agents, open_services
from bcrew_engine.errors import BcrewError, ModelError
from benchmarks.quality.report import Tally, table
from benchmarks.quality.topics import TOPICS
from benchmarks.quality.trial import run_trial


@dataclass
class Results:
    model: str = ""
    crew: list[Tally] = field(default_factory=list)
    rival: list[Tally] = field(default_factory=list)

    def text(self) -> str:
        return f"Model: {self.model}. Runs: {len(self.crew)}.\n\n{table(self.crew, self.rival)}"


def main() -> None:
    options, results = _options(), Results()
    try:
        with TemporaryDirectory() as home:
            asyncio.run(_run(_settings(options, Path(home)), options, results))
    except ModelError as error:
        sys.exit(Presenter("terminal").fault(error.fault))
    except BcrewError as error:
        sys.exit(error_text(error))
    except OSError as error:
        sys.exit(f"{error}. Name a folder for --out that you can write to.")
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        # Runs cost time or money, so those that finished are reported whatever came after.
        if results.crew:
            print(results.text())


def _options() -> Namespace:
    parser = ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    add = parser.add_argument
    add("--model", help="as for bcrew start (default: the one that is configured)")
    add("--topics", type=int, default=len(TOPICS), metavar="N", help="the first N (default: all)")
    add("--runs", type=int, default=1, metavar="N", help="of each topic (default: 1)")
    add("--turns", metavar="N", help="of each debate (default: as configured)")
    add("--out", type=Path, metavar="DIR", help="write the transcripts and the table here")
    options = parser.parse_args()
    if not 1 <= options.topics <= len(TOPICS):
        parser.error(f"--topics must be from 1 to {len(TOPICS)}")
    if options.runs < 1:
        parser.error("--runs must be 1 or more")
    return options


def _settings(options: Namespace, home: Path) -> Settings:
    """The user's model and keys, but neither their sessions nor their agents."""
    flags = {"BCREW_MODEL": options.model, "BCREW_MAX_TURNS": options.turns}
    settings = read_settings(Sources(flags, os.environ))
    return settings.model_copy(update={"home": home, "redis_url": None})


async def _run(settings: Settings, options: Namespace, results: Results) -> None:
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    async with open_services(settings) as services:
        results.model = services.models(load_agents(settings).crew()[0]).main.name
        for run, topic in product(range(1, options.runs + 1), TOPICS[: options.topics]):
            print(f"Run {run}: {topic.question}", file=sys.stderr)
            ours, theirs = await run_trial(services, topic)
            results.crew.append(ours.tally)
            results.rival.append(theirs.tally)
            files = {
                f"{topic.name}-{run}-crew.md": ours.transcript,
                f"{topic.name}-{run}-rival.md": theirs.transcript,
                "results.md": results.text(),
            }
            for name, text in files.items() if options.out else ():
                (options.out / name).write_text(f"{text}\n", "utf-8")


if __name__ == "__main__":
    main()
