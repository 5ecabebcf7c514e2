"""Taking in replies that come in a burst, so that the crew answers them once.

A first reply takes effect at once. Those that follow it closely are gathered: nothing new is paid
for until there is a lull, and then they share a reading. If no lull comes, or replies keep making
the crew start again, later ones are deferred until it has spoken.
"""

import asyncio
from itertools import pairwise

from bcrew_engine.debate import events as e
from bcrew_engine.debate.event_log import EventLog

LULL_S = 1.0
LONGEST_GATHERING_S = 12.0
_MOST_STARTS = 4
"""How often replies may make the crew start again before it has answered any."""


class Bursts:
    def __init__(self, log: EventLog, lull_s: float, longest_s: float) -> None:
        self.gathered: set[str] = set()
        """The ids of the replies that are waiting for a lull."""
        self._log = log
        self._lull_s = lull_s
        self._longest_s = longest_s
        self._gathering: asyncio.Task[None] | None = None
        self._answered = self._seen = log.debate.answered_replies
        self._starts = 0

    def update(self) -> None:
        """Call this whenever the debate changes, before starting any work."""
        debate = self._log.debate
        if debate.answered_replies != self._answered:
            self._answered, self._starts, self.gathered = debate.answered_replies, 0, set()
            if self._gathering:
                self._gathering.cancel()
        start, self._seen = max(self._seen, self._answered), len(debate.replies)
        # An aside holds up nothing, except the notes for the answer.
        new = {
            it.message_id
            for it in debate.replies_after(start)
            if it.manner not in ("earlier", "review")
            and (it.manner != "aside" or debate.phase == "ending")
        }
        followers = new.intersection(
            reply.message_id
            for before, reply in pairwise(debate.replies_after(max(0, start - 1)))
            if (reply.at - before.at).total_seconds() < self._lull_s
        )
        if self.gathered:
            self.gathered |= new
        elif followers and self._lull_left_s() > 0:
            self.gathered = followers
            self._gathering = self._log.in_background(self._gather())
        elif new and self._is_one_start_too_many(start):
            self._log.queue(e.RepliesDeferred())

    async def _gather(self) -> None:
        start = self._seen
        try:
            async with asyncio.timeout(self._longest_s):
                while (left_s := self._lull_left_s()) > 0:  # noqa: ASYNC110
                    await asyncio.sleep(left_s)
            defer = self._is_one_start_too_many(start)
        except TimeoutError:
            defer = True
        if defer:
            await self._log.queue_and_wait(e.RepliesDeferred())
        self.gathered = set()

    def _lull_left_s(self) -> float:
        debate = self._log.debate
        [last] = debate.replies_after(len(debate.replies) - 1)
        return self._lull_s - (e.now() - last.at).total_seconds()

    def _is_one_start_too_many(self, earlier: int) -> bool:
        """Count a start. The count begins again if the `earlier` replies were only chatter."""
        unanswered = self._log.debate.replies_after(self._answered)[: earlier - self._answered]
        self._starts = self._starts + 1 if any(it.manner != "aside" for it in unanswered) else 1
        return self._starts >= _MOST_STARTS
