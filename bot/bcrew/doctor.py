"""The checks of `bcrew doctor`.

They run at the same time, and each returns findings, so one failure never hides another. A check
is skipped if a setting that it depends on is wrong.
"""

import asyncio
import logging
import os
from collections.abc import Awaitable, Collection, Iterable
from contextlib import aclosing
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from bcrew.i18n import error_text, tr
from bcrew.presenter import fault_text
from bcrew.settings import SETTINGS, Settings, Sources, read_platform
from bcrew.settings.model import MODEL, PROVIDER
from bcrew.wiring import load_agents, load_modes, model_registry, open_store, store_name
from bcrew_adapters.findings import Finding, failure
from bcrew_adapters.llm.catalog import PROVIDERS, split_model
from bcrew_adapters.llm.local.catalog import locate
from bcrew_adapters.llm.web_search import SEARCH_S
from bcrew_adapters.network import check_network
from bcrew_engine.answer.web_search import searcher_of
from bcrew_engine.budget import Budget
from bcrew_engine.calls import Caller
from bcrew_engine.debate.bidding import ask_for_bid
from bcrew_engine.debate.events import DebateOpened, Rules
from bcrew_engine.debate.reducer import replay
from bcrew_engine.errors import BadInput, BcrewError
from bcrew_engine.llm import LLM, Meter, Models, Request, user_message
from bcrew_engine.tasks import cancel
from bcrew_engine.types import Agent, Fault, Person, Usage

log = logging.getLogger(__name__)

Report = dict[str, list[Finding]]
"""The findings under each heading."""

LIMIT_S = 45
_PROBE = Agent(
    id="probe",
    name="Probe",
    emoji="",
    color="#000000",
    text="Be brief.",
    role="Be brief.",
    interests="",
)
_PROBE_DEBATE = DebateOpened(
    topic="Tea or coffee?", crew=(_PROBE,), rules=Rules(), opener=Person(id="", name="")
)
_PROBE_SEARCH = "Search the web once for today's price of coffee, and cite the page."
_BACKOFF_S = (1,)


async def diagnose(sources: Sources) -> Report:
    settings, problems = sources.load()
    # A model that depends on a wrong provider repeats that provider's error.
    errors = list(
        {error_text(it): it for it in (sources.config_error, *problems.values()) if it}.values()
    )
    serves = any(sources.entry(it.name) for it in SETTINGS.values() if it.platform and it.secret)
    home, store, models = (tr(f"doctor.title_{name}") for name in ("home", "store", "models"))
    checks = {
        home: run_check(home, _check_files(settings)),
        store: run_check(store, _check_store(settings, problems)),
        models: run_check(models, _check_crew(sources, serves=serves), limit_s=None),
    }
    for platform in ("slack", "discord"):
        title = platform.title()
        try:
            if options := read_platform(sources, platform):
                checks[title] = run_check(title, _check_platform(platform, options))
        except BadInput as error:
            if not any(SETTINGS[name].platform == platform for name in problems):
                errors.append(error)
            checks[title] = _skip(title)
    found = await asyncio.gather(*checks.values())
    report = {tr("doctor.title_settings"): _settings_findings(sources, errors, serves=serves)}
    if network := check_network():
        report[tr("doctor.title_network")] = network
    return report | dict(zip(checks, found, strict=True))


async def run_check(
    what: str, check: Awaitable[list[Finding]], limit_s: float | None = LIMIT_S
) -> list[Finding]:
    """A check that raises or takes too long becomes a failure."""
    task = asyncio.ensure_future(check)
    try:
        if not (await asyncio.wait([task], timeout=limit_s))[0]:
            return [Finding("failure", "doctor.too_slow", {"what": what, "limit_s": limit_s})]
        return task.result()
    except BcrewError as error:
        return [failure(error)]
    except Exception as error:
        log.exception("The check of %s failed.", what)
        return [Finding("failure", "doctor.crashed", {"what": what, "error": type(error).__name__})]
    finally:
        await cancel(task)


async def _skip(what: str) -> list[Finding]:
    return [Finding("warning", "doctor.not_checked", {"what": what})]


def _settings_findings(sources: Sources, errors: list[BadInput], *, serves: bool) -> list[Finding]:
    ignored = (Finding("warning", "doctor.setting_ignored", {"why": it}) for it in sources.warnings)
    found = [*map(failure, errors), *ignored] or [Finding("ok", "doctor.settings")]
    if not serves and not errors:
        found.append(Finding("ok", "doctor.no_platform"))
    return found


async def _check_files(settings: Settings) -> list[Finding]:
    found = check_home(settings.home, holds_sessions=not settings.redis_url)
    return [*found, *_check_agents(settings), *map(failure, load_modes(settings).broken.values())]


def check_home(home: Path, *, holds_sessions: bool) -> list[Finding]:
    # Not `Path.exists`, which raises inside a folder that may not be entered.
    existing = next(filter(os.path.lexists, (home, *home.parents)))
    if not _is_folder(existing, os.W_OK):
        facts = {"path": existing}
        return [Finding("failure" if holds_sessions else "warning", "doctor.unwritable", facts)]
    databases = home.glob("*.db") if holds_sessions else ()
    locked = [path for path in databases if not os.access(path, os.W_OK)]
    found = [Finding("failure", "doctor.unwritable", {"path": path}) for path in locked]
    return found or [Finding("ok", "doctor.home", {"path": home})]


def _check_agents(settings: Settings) -> list[Finding]:
    folder = settings.home / "agents"
    unreadable = [Finding("failure", "doctor.agents_unreadable", {"path": folder})]
    if os.path.lexists(folder) and not _is_folder(folder, os.R_OK):
        return unreadable
    try:
        registry = load_agents(settings)
    except PermissionError:
        return unreadable
    usable = Finding("ok", "doctor.agents", {"agents": ", ".join(registry.agents)})
    return [usable, *map(failure, registry.broken.values())]


def _is_folder(path: Path, access: int) -> bool:
    return os.access(path, access | os.X_OK) and path.is_dir()


async def _check_store(settings: Settings, wrong: Collection[str]) -> list[Finding]:
    if "REDIS_URL" in wrong:
        return await _skip("Redis")
    async with open_store(settings) as store:
        await store.sessions(busy=True)
    reachable = Finding("ok", "doctor.store", {"store": store_name(settings)})
    if not settings.redis_url:
        return [reachable]
    from bcrew_adapters.store.doctor import check_redis

    return [reachable, *await check_redis(settings.redis_url)]


async def _check_platform(platform: str, options: dict[str, Any]) -> list[Finding]:
    adapter = import_module(f"bcrew_adapters.{platform}.doctor")
    findings: list[Finding] = await adapter.check(**options)
    return findings


async def _check_crew(sources: Sources, *, serves: bool) -> list[Finding]:
    settings, problems = sources.load()
    wrong = problems.keys()
    skipped = {name for name, it in PROVIDERS.items() if wrong & {it.key_setting, it.url_setting}}
    model_is_unknown = wrong & {MODEL, PROVIDER} or (skipped and settings.model_is_fallback)
    if model_is_unknown or sources.config_error:
        return await _skip(tr("doctor.title_models"))
    found = await check_models(settings, load_agents(settings).agents.values(), skipped=skipped)
    if settings.model_is_fallback and serves:
        found.append(Finding("failure", "cli.no_model"))
    elif settings.model_is_fallback:
        found.append(Finding("warning", "doctor.model_unnamed"))
    return found


async def check_models(
    settings: Settings, agents: Iterable[Agent] = (), *, skipped: Collection[str] = ()
) -> list[Finding]:
    """Make one small call to the models that speak and bid, and to any that an agent names.

    Providers in `skipped` are not called: their key might go to the wrong address.
    """
    async with aclosing(model_registry(settings)) as registry:
        pairs = [registry.models_for(agent) for agent in (_PROBE, *agents)]
        models = {model.name: model for pair in pairs for model in (pair.main, pair.cheap)}
        bidders = {pair.cheap.name for pair in pairs}
        # Leave time for the model's own timeout, whose message says more than ours.
        limit_s = LIMIT_S + (settings.timeout_s or max(it.timeout_s for it in PROVIDERS.values()))
        checks = [
            run_check(name, _check_model(model, skipped, bids=name in bidders), limit_s)
            for name, model in models.items()
        ]
        checks += [
            run_check(name, _check_search(pair), limit_s + SEARCH_S)
            for name, pair in {it.main.name: it for it in pairs}.items()
            if settings.web_search and split_model(name)[0] not in skipped
        ]
        return [finding for found in await asyncio.gather(*checks) for finding in found]


async def _check_model(model: LLM, skipped: Collection[str], *, bids: bool) -> list[Finding]:
    provider, name = split_model(model.name)
    facts = {"model": model.name}
    if provider in skipped:
        return [Finding("warning", "doctor.not_checked", {"what": model.name})]
    if provider == "local" and not isinstance(locate(name), Path):
        return [Finding("ok", "doctor.model_fetched_later", facts)]
    # With a debate's own retries: a model that thinks unasked is cut off once, then given room.
    caller = Caller(lambda _: Models(model, model), backoff_s=_BACKOFF_S)
    if bids:
        answer: object = await ask_for_bid(caller, replay("doctor", [_PROBE_DEBATE]), _PROBE)
    else:
        request = Request(
            f"You are {_PROBE.name}. {_PROBE.text}",
            user_message(_PROBE_DEBATE.topic),
            max_output_tokens=1_000,
        )
        answer = await caller.call(model, lambda _: request, partial(_first_word, model))
    if isinstance(answer, Fault):
        return [_failed(answer)]
    return [Finding("ok", "doctor.model_bids" if bids else "doctor.model_speaks", facts)]


async def _check_search(models: Models) -> list[Finding]:
    """Make one real search, since a compatible server may accept the tool and ignore it."""
    facts = {"model": models.main.name}
    if not (web := searcher_of(models)):
        return [Finding("warning", "search.unable", facts)]
    calls: list[Usage] = []
    caller = Caller(lambda _: models, Budget(report=calls.append), backoff_s=())
    request = Request(_PROBE.text, user_message(_PROBE_SEARCH), max_output_tokens=500)
    answer = await caller.call(
        models.main, lambda _: request, lambda it, meter: web.search(it, 1, meter)
    )
    if isinstance(answer, Fault):
        return [Finding("warning", "search.check_failed", facts | {"cause": fault_text(answer)})]
    if not any(call.searches for call in calls):
        return [Finding("warning", "search.check_ignored", facts)]
    return [Finding("ok", "search.check_passed", facts)]


async def _first_word(model: LLM, request: Request, meter: Meter) -> None:
    async with aclosing(model.stream(request, meter)) as pieces:
        async for piece in pieces:
            if piece.strip():
                return


def _failed(fault: Fault) -> Finding:
    return Finding("failure", "doctor.model_failed", {"cause": fault_text(fault)})
