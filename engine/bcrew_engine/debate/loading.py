"""Reading a debate from its store, at a cost that does not grow with its length.

A process remembers the debates that it has lately folded, and reads only what was appended since.
That is safe because a log only grows, and an erasure appends news of itself.
"""

from collections import OrderedDict
from weakref import WeakKeyDictionary

from bcrew_engine.debate.events import Event
from bcrew_engine.debate.reducer import fold, replay
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput
from bcrew_engine.ports import Store

_REMEMBERED = 500
_known: WeakKeyDictionary[Store, OrderedDict[str, tuple[Debate, Event]]] = WeakKeyDictionary()


async def load(store: Store, debate_id: str) -> Debate:
    if known := _known.get(store, OrderedDict()).get(debate_id):
        debate, last = known
        # From the last event that we know, in case the id now belongs to another debate.
        tail = await store.read(debate_id, debate.position - 1)
        if tail[:1] == [last]:
            return remember(store, fold(debate, tail[1:]), tail[-1])
    log = await store.read(debate_id)
    if not log:
        forget(store, debate_id)
        raise BadInput("sessions.unknown", id=debate_id)
    return remember(store, replay(debate_id, log), log[-1])


def remember(store: Store, debate: Debate, last: Event) -> Debate:
    known = _known.setdefault(store, OrderedDict())
    known[debate.id] = debate, last
    known.move_to_end(debate.id)
    if len(known) > _REMEMBERED:
        known.popitem(last=False)
    return debate


def forget(store: Store, debate_id: str) -> None:
    _known.get(store, OrderedDict()).pop(debate_id, None)
