"""Which checks a set-up calls for. They run together, and none runs on a setting that is wrong."""

import asyncio
from dataclasses import asdict

from bcrew.config.table import MODEL, PROVIDER
from bcrew.doctor.checks import contained, failure
from bcrew.doctor.home import check_agents, check_home
from bcrew.doctor.models import check_models
from bcrew.doctor.survey import Survey
from bcrew.i18n import tr
from bcrew.settings import Discord, Settings, Slack, read_discord, read_settings, read_slack
from bcrew.wiring import load_roster, open_store, store_name
from bcrew_adapters.findings import Finding
from bcrew_adapters.llm.catalog import PROVIDERS

Report = dict[str, list[Finding]]
"""By heading."""


async def examine(survey: Survey) -> Report:
    survey.find_mistakes()
    settings = survey.attempt(read_settings)
    slack, discord = survey.attempt(read_slack), survey.attempt(read_discord)
    serves = bool(survey.text("SLACK_BOT_TOKEN") or survey.text("DISCORD_BOT_TOKEN"))
    checks = {}
    if settings:
        for title, check in (
            (tr("doctor.title_home"), _home(settings)),
            (tr("doctor.title_store"), _store(survey, settings)),
        ):
            checks[title] = contained(title, check)
        title = tr("doctor.title_models")
        checks[title] = contained(title, _models(survey, settings, serves=serves), limit_s=None)
    if slack:
        checks["Slack"] = contained("Slack", _slack(survey, slack))
    if discord:
        checks["Discord"] = contained("Discord", _discord(survey, discord))
    found = await asyncio.gather(*checks.values())
    report = {tr("doctor.title_settings"): _settings(survey, serves=serves)}
    return report | dict(zip(checks, found, strict=True))


def _settings(survey: Survey, *, serves: bool) -> list[Finding]:
    found = [*map(failure, survey.errors)]
    found += [Finding("warning", "doctor.setting_ignored", {"why": why}) for why in survey.warnings]
    if not found:
        found.append(Finding("ok", "doctor.settings"))
    if not serves and not survey.errors:
        found.append(Finding("ok", "doctor.no_platform"))
    return found


async def _home(settings: Settings) -> list[Finding]:
    found = check_home(settings.home, holds_sessions=not settings.redis_url)
    return found + check_agents(settings)


async def _models(survey: Survey, settings: Settings, *, serves: bool) -> list[Finding]:
    unsure = {
        name for name, it in PROVIDERS.items() if survey.wrong & {it.key_setting, it.url_setting}
    }
    unknown = survey.wrong & {MODEL, PROVIDER} or (unsure and settings.model_is_fallback)
    if unknown or not survey.has_config:
        return _skipped(tr("doctor.title_models"))
    found = await check_models(settings, load_roster(settings).agents.values(), unsure=unsure)
    if settings.model_is_fallback and serves:
        found.append(Finding("failure", "cli.no_model"))
    elif settings.model_is_fallback:
        found.append(Finding("warning", "doctor.model_unnamed"))
    return found


async def _store(survey: Survey, settings: Settings) -> list[Finding]:
    if "REDIS_URL" in survey.wrong:
        return _skipped("Redis")
    async with open_store(settings) as store:
        await store.cards(busy=True)
    answers = Finding("ok", "doctor.store", {"store": store_name(settings)})
    if not settings.redis_url:
        return [answers]
    from bcrew_adapters.store.doctor import check_redis

    return [answers, *await check_redis(settings.redis_url)]


async def _slack(survey: Survey, slack: Slack) -> list[Finding]:
    if any(name.startswith("SLACK_") for name in survey.wrong):
        return _skipped("Slack")
    from bcrew_adapters.slack.doctor import check

    return await check(**asdict(slack))


async def _discord(survey: Survey, discord: Discord) -> list[Finding]:
    if any(name.startswith("DISCORD_") for name in survey.wrong):
        return _skipped("Discord")
    from bcrew_adapters.discord.doctor import check

    return await check(**asdict(discord))


def _skipped(what: str) -> list[Finding]:
    return [Finding("warning", "doctor.not_checked", {"what": what})]
