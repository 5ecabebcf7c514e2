"""Makes agent ids that are safe as file names, and names that are unique within a crew."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import count

from bcrew_engine.debate.addressing import HUMAN_LABELS, spellings
from bcrew_engine.types import Agent

AUTO = "auto"
"""`--agents auto` and `--mode auto` leave the choice to a model."""
RESERVED_IDS = frozenset({"user", AUTO})
MAX_NAME_CHARS = 60
_MAX_ID_CHARS = 48
_HUMANS = frozenset(label.lower() for label in HUMAN_LABELS)


def slug(text: str) -> str:
    """Letters and digits of any script, joined by hyphens. Empty if `text` has none."""
    # Normalising takes time that grows with the square of a run of combining marks.
    text = re.sub("['’]", "", unicodedata.normalize("NFKC", text[:255]).lower())
    # Thai and Devanagari write their vowels as marks, which `\w` leaves out.
    kept = "".join(it if unicodedata.category(it)[0] in "LMN" else " " for it in text)
    words = (word for word in kept.split() if any(map(str.isalnum, word)))
    return "-".join(words)[:_MAX_ID_CHARS].rstrip("-")


def numbered_ids(agent_id: str) -> Iterator[str]:
    """`cfo`, `cfo-2`, `cfo-3` and so on."""
    if agent_id not in RESERVED_IDS:
        yield agent_id
    yield from (f"{agent_id}-{number}" for number in count(2))


def distinct(agent: Agent, crew: Iterable[Agent]) -> Agent:
    """Numbers a generated agent's id and name if either could mean one of `crew` or a human."""
    taken = RESERVED_IDS.union(_HUMANS, *map(spellings, crew))
    options = (_numbered(agent, number) for number in count(1))
    return next(option for option in options if not spellings(option) & taken)


def told_apart(agent: Agent, crew: Iterable[Agent]) -> Agent:
    """Numbers an agent's name if it is taken. Its id stays, because that is its file's name."""
    taken = {_key(name) for name in (*_HUMANS, *(member.name for member in crew))}
    options = (_numbered(agent, number) for number in count(1))
    option = next(it for it in options if _key(it.name) not in taken)
    return agent.model_copy(update={"name": option.name})


def _key(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold())) or name


def _numbered(agent: Agent, number: int) -> Agent:
    if number == 1:
        return agent
    name = f"{agent.name[: MAX_NAME_CHARS - 4]} {number}"
    text = agent.text.replace(f"# {agent.name}\n", f"# {name}\n", 1)
    return agent.model_copy(update={"id": f"{agent.id}-{number}", "name": name, "text": text})
