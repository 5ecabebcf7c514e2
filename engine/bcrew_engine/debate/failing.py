"""What goes into the log when models fail."""

from bcrew_engine.debate import events as e
from bcrew_engine.debate.state import Debate
from bcrew_engine.model import Casting
from bcrew_engine.text import one_line
from bcrew_engine.types import Fault


def failures(
    debate: Debate, cast: Casting, faults: dict[str, Fault], stage: e.Stage
) -> list[e.AgentsFailed]:
    """One event for each kind of fault. A lasting one takes out everyone on that model."""
    groups: dict[tuple[str, str], tuple[Fault, set[str]]] = {}
    for agent_id, fault in faults.items():
        _, agents = groups.setdefault((fault.cause, fault.model), (fault, set()))
        agents.add(agent_id)
        if fault.lasting:
            failed = next((cast(a).name for a in debate.crew if a.id == agent_id), None)
            agents.update(a.id for a in debate.active if cast(a).name == failed)
    return [
        e.AgentsFailed(agents=tuple(sorted(agents)), stage=stage, fault=fault)
        for fault, agents in groups.values()
    ]


def last_words(debate: Debate) -> str:
    """In place of a summary: what each agent said last. A human's words may yet be deleted."""
    last = {speech.agent.name: speech.text for speech in debate.recent_speeches()}
    return "\n".join(f"- {name}: {one_line(text, 300)}" for name, text in last.items())
