"""The store in Redis.

bcrew:log:ID     list of a debate's events
bcrew:keys:ID    set of the keys under which humans' events were added
bcrew:epochs     hash: id to the epoch of its latest claim
bcrew:cards      hash: id to its `SessionInfo`
bcrew:busy       set of the ids whose debates have work to do
bcrew:threads    hash: thread to id
bcrew:reviews    sorted set: id by when its thread is to be asked how the decision turned out
bcrew:serials    hash: day to the last serial number given
bcrew:new:ID     for a minute, who created the debate, in case the answer was lost
bcrew:tally:KEY  a count, such as of tokens spent or debates started
bcrew:held:NAME  sorted set: who holds a place under that name, and until when
bcrew:docket:*   the queue of each bot
bcrew:bell       pub/sub channel: the id of each debate that a human's event was added to

`redis_index` lists the keys of the index.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from datetime import datetime
from typing import Any
from uuid import uuid4

import tenacity
from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import ConstantBackoff

from bcrew_adapters.store import scripts
from bcrew_adapters.store.index import changes_quoted
from bcrew_adapters.store.notifications import Notifications
from bcrew_adapters.store.redis_index import RedisIndex, effects, effects_of_log
from bcrew_adapters.store.serialization import (
    COUNTER_TTL_S,
    Ties,
    day_of,
    decode_events,
    decode_info,
    decode_infos,
    encode,
    erased,
    keys_of,
    serial_id,
    ties_in,
)
from bcrew_adapters.store.usage import counts_of
from bcrew_engine.debate.events import Event, HumanEvent, ReplyErased, RunnerEvent
from bcrew_engine.debate.reducer import replay
from bcrew_engine.errors import BadInput, Fenced, StaleLog, Unavailable
from bcrew_engine.ports import SessionInfo
from bcrew_engine.tasks import cancel
from bcrew_engine.types import Thread

_EPOCHS, _INFOS, _BUSY = "bcrew:epochs", "bcrew:cards", "bcrew:busy"
_THREADS, _SERIALS, _PUBSUB_CHANNEL = "bcrew:threads", "bcrew:serials", "bcrew:bell"
_REVIEWS = "bcrew:reviews"
_TIMEOUT_S = 5


def public_address(url: str) -> str:
    """The URL without its credentials, which may also be in the query."""
    scheme, _, rest = url.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"


@asynccontextmanager
async def open_redis(url: str) -> AsyncIterator["RedisStore"]:
    try:
        # The default pool raises when it is full; this one waits.
        pool = BlockingConnectionPool.from_url(
            url,
            decode_responses=True,
            max_connections=30,
            timeout=None,
            socket_timeout=_TIMEOUT_S,
            socket_connect_timeout=_TIMEOUT_S,
            retry=Retry(ConstantBackoff(0.1), retries=1),
        )
        pool.connection_class(**pool.connection_kwargs)  # Unknown options in the URL fail here.
    except (ValueError, TypeError):
        raise BadInput("store.redis_url") from None
    async with (
        Redis.from_pool(pool) as client,
        RedisStore(client, public_address(url)).listening() as store,
    ):
        yield store


class RedisStore:
    def __init__(self, client: Redis, address: str) -> None:
        self._client = client
        self._address = address
        self._notifications = Notifications()
        self.index = RedisIndex(client, self._call)
        self._create = client.register_script(scripts.CREATE)
        self._append = client.register_script(scripts.APPEND)
        self._add = client.register_script(scripts.ADD)
        self._hold = client.register_script(scripts.HOLD)
        self._use_up = client.register_script(scripts.USE_UP)
        self._claim = client.register_script(scripts.CLAIM)
        self._delete = client.register_script(scripts.DELETE)
        self._tally = client.register_script(scripts.TALLY)
        self._raise = client.register_script(scripts.RAISE)

    @asynccontextmanager
    async def listening(self) -> AsyncIterator["RedisStore"]:
        await self._call(self._client.ping())
        listener = asyncio.create_task(self._listen())
        try:
            yield self
        finally:
            await cancel(listener)

    async def create(self, log: Sequence[Event], wanted_id: str = "") -> str:
        debate = replay("", log)
        info, thread = SessionInfo.of(debate), debate.opened.thread
        rest = [encode(info), f"{info.busy:d}", thread.key if thread else "", uuid4().hex]
        replies = list(filter(None, keys_of(log)))
        rest += [_review_time(info), *map(encode, log), *replies, str(len(replies))]
        while True:
            debate_id, wanted_id = wanted_id or await self._next_id(info), ""
            keys = [
                _log(debate_id),
                _INFOS,
                _BUSY,
                _THREADS,
                _new(debate_id),
                _keys(debate_id),
                _REVIEWS,
            ]
            indexing = effects_of_log(debate_id, log)
            if await self._call(self._create(keys, [indexing, debate_id, *rest])) == "ok":
                return debate_id

    async def read(self, debate_id: str, after: int = 0) -> list[Event]:
        records = await self._call(self._client.lrange(_log(debate_id), after, -1))
        return decode_events(debate_id, records)

    async def add(self, debate_id: str, event: HumanEvent, *, key: str, after: int = 0) -> bool:
        return await self._rewrite_and_add(debate_id, {}, event, key, after)

    async def keys(self, debate_id: str) -> set[str]:
        return set(await self._call(self._client.smembers(_keys(debate_id))))

    async def erase(self, debate_id: str, key: str, new_text: str = "") -> None:
        # Another replica may still hold the reply. With its key used up, it cannot be added.
        if not new_text and await self._call(
            self._use_up([_log(debate_id), _keys(debate_id)], [key])
        ):
            return
        news = ReplyErased(message_id=key, edited=bool(new_text)), uuid4().hex
        while True:  # Until the log has not grown between reading it and rewriting it.
            records = await self._call(self._client.lrange(_log(debate_id), 0, -1))
            with suppress(StaleLog):
                if changes := await asyncio.to_thread(erased, debate_id, records, key, new_text):
                    await self._rewrite_and_add(debate_id, changes, *news, len(records))
                return

    async def delete(self, debate_id: str) -> None:
        ties = await self._ties(debate_id)
        own = [_log(debate_id), _keys(debate_id), _new(debate_id)]
        keys = [*own, _EPOCHS, _INFOS, _BUSY, _THREADS, _REVIEWS]
        arguments = [debate_id, ties.thread_key, await self._previous(ties), *ties.quoted_ids]
        await self._call(self._delete(keys, arguments))

    async def tally(
        self, changes: Mapping[str, int], limits: Mapping[str, int], amount: int
    ) -> str:
        keys = [f"bcrew:tally:{key}" for key in (*changes, *limits)]
        numbers = [len(changes), amount, COUNTER_TTL_S, *changes.values(), *limits.values()]
        return ["", *limits][int(await self._call(self._tally(keys, numbers)))]

    async def claim(self, debate_id: str) -> int:
        return int(await self._call(self._claim([_log(debate_id), _EPOCHS], [debate_id])))

    async def epoch(self, debate_id: str) -> int:
        return int(await self._call(self._client.hget(_EPOCHS, debate_id)) or 0)

    async def raise_to(self, key: str, value: int) -> int:
        return int(await self._call(self._raise([f"bcrew:tally:{key}"], [value, COUNTER_TTL_S])))

    async def hold(self, name: str, holder: str, seconds: float, most: int = 0) -> bool:
        now = time.time()
        arguments: list[str | float] = [holder, now, now + seconds, most, COUNTER_TTL_S]
        return bool(await self._call(self._hold([_held(name)], arguments)))

    async def release(self, name: str, holder: str) -> None:
        await self._call(self._client.zrem(_held(name), holder))

    async def holders(self, name: str) -> list[str]:
        return list(await self._call(self._client.zrangebyscore(_held(name), time.time(), "+inf")))

    async def append(
        self,
        debate_id: str,
        events: Sequence[RunnerEvent],
        info: SessionInfo,
        *,
        epoch: int,
        after: int,
    ) -> None:
        keys = [_log(debate_id), _INFOS, _BUSY, _EPOCHS, _REVIEWS]
        head = [
            effects(debate_id, events, counts_of(info.team, events)),
            debate_id,
            encode(info),
            f"{info.busy:d}",
            str(epoch),
            str(after),
            _review_time(info),
        ]
        outcome = await self._call(self._append(keys, [*head, *map(encode, events)]))
        if outcome != "ok":
            raise Fenced if outcome == "fenced" else StaleLog

    def subscribe(self, debate_id: str) -> AbstractContextManager[asyncio.Event]:
        return self._notifications.subscribe(debate_id)

    async def find(self, thread: Thread) -> str | None:
        debate_id: str | None = await self._call(self._client.hget(_THREADS, thread.key))
        return debate_id

    async def due_for_review(self, now: datetime) -> list[str]:
        return list(await self._call(self._client.zrangebyscore(_REVIEWS, 0, now.timestamp())))

    async def info(self, debate_id: str) -> SessionInfo | None:
        record = await self._call(self._client.hget(_INFOS, debate_id))
        return decode_info(debate_id, record) if record else None

    async def sessions(self, *, busy: bool = False) -> dict[str, SessionInfo]:
        if not busy:
            infos: dict[str, SessionInfo] = await self._call(self._all_infos())
            return infos
        ids = list(await self._call(self._client.smembers(_BUSY)))
        records = await self._call(self._client.hmget(_INFOS, ids)) if ids else []
        # One may have been deleted between the two commands.
        return decode_infos(pair for pair in zip(ids, records, strict=True) if pair[1])

    async def _all_infos(self) -> dict[str, SessionInfo]:
        """In pages, so that neither Redis nor the event loop is held for long."""
        records = self._client.hscan_iter(_INFOS, count=1_000)
        return {debate_id: decode_info(debate_id, it) async for debate_id, it in records}

    async def _rewrite_and_add(
        self, debate_id: str, changes: Mapping[int, str], event: HumanEvent, key: str, after: int
    ) -> bool:
        keys = [_log(debate_id), _keys(debate_id), _BUSY]
        indexing = effects(
            debate_id, [event], Counter(), unquote=changes_quoted(debate_id, changes)
        )
        news = [indexing, debate_id, key, encode(event), _PUBSUB_CHANNEL, str(after)]
        rewrites = [str(it) for pair in changes.items() for it in pair]
        outcome = await self._call(self._add(keys, [*news, *rewrites]))
        if outcome == "stale":
            raise StaleLog
        self._notifications.notify(debate_id)
        return bool(outcome == "ok")

    async def _ties(self, debate_id: str) -> Ties:
        return ties_in(await self._call(self._client.lindex(_log(debate_id), 0)))

    async def _previous(self, ties: Ties) -> str:
        """The id of the newest earlier debate that is left in the same thread, or ""."""
        for debate_id in reversed(ties.followed_ids):
            if (await self._ties(debate_id)).thread_key == ties.thread_key:
                return debate_id
        return ""

    async def _next_id(self, info: SessionInfo) -> str:
        return serial_id(info, await self._call(self._client.hincrby(_SERIALS, day_of(info))))

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type((exceptions.RedisError, OSError)),
        wait=tenacity.wait_fixed(1),
    )
    async def _listen(self) -> None:
        async with self._client.pubsub() as channel:
            await channel.subscribe(_PUBSUB_CHANNEL)
            while True:
                self._on_notification(await channel.get_message(timeout=_TIMEOUT_S))

    def _on_notification(self, message: dict[str, Any] | None) -> None:
        if message and message["type"] == "subscribe":
            self._notifications.notify_all()  # We may have missed notifications while disconnected.
        elif message:
            self._notifications.notify(message["data"])

    async def _call(self, command: Awaitable[Any]) -> Any:
        try:
            return await command
        except exceptions.AuthenticationError as error:
            raise Unavailable("store.redis_password", address=self._address) from error
        except (exceptions.ConnectionError, exceptions.TimeoutError, OSError) as error:
            raise Unavailable("store.redis_down", address=self._address) from error
        except exceptions.RedisError as error:
            raise Unavailable("store.redis_refused", address=self._address, detail=error) from error


def _log(debate_id: str) -> str:
    return f"bcrew:log:{debate_id}"


def _keys(debate_id: str) -> str:
    return f"bcrew:keys:{debate_id}"


def _review_time(info: SessionInfo) -> str:
    return str(info.review_at.timestamp()) if info.review_at else ""


def _held(name: str) -> str:
    return f"bcrew:held:{name}"


def _new(debate_id: str) -> str:
    return f"bcrew:new:{debate_id}"
