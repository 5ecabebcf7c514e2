"""Find out whether the crew's answer is preferred to one call with a good prompt."""

import asyncio
import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

from bcrew.i18n import error_text
from bcrew.presenter import fault_text
from bcrew.settings import MAX_TURNS, Settings, Sources, read_settings
from bcrew.wiring import load_agents, model_registry, open_services
from bcrew_engine.errors import BcrewError, ModelError
from bcrew_engine.tasks import together
from benchmarks.quality.cases import Case, load_cases
from benchmarks.quality.report import report
from benchmarks.quality.results import Results
from benchmarks.quality.stages import STAGES, Trial


def main() -> None:
    cases = load_cases()
    options = _options(list(cases))
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        complete = asyncio.run(_run([cases[it] for it in dict.fromkeys(options.requests)], options))
        text = report(options.out, list(cases.values()))
        (options.out / "report.md").write_text(f"{text}\n", "utf-8")
    except ModelError as error:
        sys.exit(fault_text(error.fault))
    except BcrewError as error:
        sys.exit(error_text(error))
    except OSError as error:
        sys.exit(f"{error}. Name a folder for --out that you can write to.")
    except KeyboardInterrupt:
        sys.exit(130)
    print(text)
    if not complete:
        sys.exit("Some steps failed. Run the command again to retry only those.")


def _options(names: list[str]) -> Namespace:
    parser = ArgumentParser(
        prog="python -m benchmarks.quality",
        description=__doc__,
        epilog=f"The requests: {', '.join(names)}.",
    )
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="where results are kept")
    add("--requests", nargs="+", choices=names, default=names, metavar="NAME", help="default: all")
    add("--stages", nargs="+", choices=STAGES, default=STAGES, help="default: all")
    add("--model", help="as for bcrew start (default: the one that is configured)")
    add("--judge-model", metavar="MODEL", help="default: the model that writes")
    add("--turns", type=int, default=6, metavar="N", help="of the crew's debate (default: 6)")
    add("--record", choices=names, metavar="NAME", help="also write this debate's decision record")
    add("--jobs", type=int, default=4, metavar="N", help="requests at once (default: 4)")
    options = parser.parse_args()
    if not 1 <= options.turns <= MAX_TURNS:
        parser.error(f"--turns must be from 1 to {MAX_TURNS}")
    if options.jobs < 1:
        parser.error("--jobs must be 1 or more")
    if options.record and options.record not in options.requests:
        parser.error("--record must name one of --requests")
    return options


def _settings(model: str | None, out: Path) -> Settings:
    """The user's model and keys, but not their sessions, agents, modes or language."""
    settings = read_settings(Sources({"BCREW_MODEL": model}, os.environ))
    fixed = {"home": out / "home", "redis_url": None, "opening": True, "language": None}
    return settings.model_copy(update=fixed)


async def _run(cases: list[Case], options: Namespace) -> bool:
    """Returns whether every step succeeded."""
    settings = _settings(options.model, options.out)
    judge_models = model_registry(_settings(options.judge_model or options.model, options.out))
    slots = asyncio.Semaphore(options.jobs)
    async with open_services(settings) as services, aclosing(judge_models):

        async def run(case: Case) -> bool:
            trial = Trial(
                case,
                Results(options.out / case.name),
                options.stages,
                options.turns,
                record=case.name == options.record,
                writers=services,
                judges=replace(services, models=judge_models.models_for),
                agent=load_agents(settings).get("facilitator"),
            )
            async with slots:
                await trial.run()
            return not trial.failed

        return all(await together(map(run, cases)))


if __name__ == "__main__":
    main()
