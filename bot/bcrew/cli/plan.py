"""`bcrew plan`: breaks a debate's decision into tasks."""

import asyncio

from bcrew.builder.planning import age_warning, checklist, plan_for
from bcrew.cli.context import CliContext
from bcrew.cli.lookup import resolve
from bcrew.i18n import in_language, tr
from bcrew.wiring import open_services
from bcrew_engine.debate.event_log import load


def run(cli: CliContext, name: str, model: str | None) -> None:
    settings = cli.settings(BCREW_MODEL=model)

    async def plan() -> None:
        async with open_services(settings) as services, services.caller(None) as (caller, _):
            debate = await load(services.store, await resolve(services.store, name))
            found = await plan_for(debate, caller, settings.home)
        with in_language(debate.opened.topic, debate.opened.rules.language):
            if warning := age_warning(debate):
                cli.diagnostics.say(warning)
            print(checklist("R1", found), flush=True)
            cli.diagnostics.say("\n" + tr("plan.next", id=debate.id), "dim")

    asyncio.run(plan())
