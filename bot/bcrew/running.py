"""Runs a debate in this process, with no queue: for a terminal, or for a coding agent."""

from collections.abc import Sequence
from dataclasses import replace

from bcrew.commands.slow import SlowCommands
from bcrew.presenter import Presenter
from bcrew.wiring import Services
from bcrew_engine.answer.notes import Research
from bcrew_engine.debate.event_log import EventLog
from bcrew_engine.debate.runner import Runner
from bcrew_engine.debate.state import Debate
from bcrew_engine.ports import Publisher


async def run_to_rest(
    services: Services,
    debate_id: str,
    publisher: Publisher,
    research: Sequence[Research],
    *,
    paced: bool,
) -> Debate:
    """Return once it has paused or ended. Raises `Fenced` if another process takes it over."""
    options = services.run_options(paced=paced)
    options = replace(
        options,
        research=(*research, *options.research),
        carry_out=SlowCommands(services, Presenter("terminal")).carry_out,
    )
    with services.store.subscribe(debate_id) as notification:
        event_log = await EventLog.claim(services.store, debate_id, notification)
        return await Runner(event_log, publisher, services.models, options).run()
