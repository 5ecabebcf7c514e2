"""Whether a Redis server can run the bot, and is writable, durable and private.

`bcrew doctor` and `bcrew serve` both ask this.
"""

import re
from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any

from redis import exceptions
from redis.asyncio import Redis
from redis.asyncio.connection import parse_url

from bcrew_adapters.findings import Finding
from bcrew_adapters.store.redis import public_address
from bcrew_engine.errors import Unavailable

_KEY = "bcrew:doctor"
# Tries each kind of write that the store needs, and leaves nothing behind.
_WRITE = """
redis.call('SET', KEYS[1], '', 'EX', 10)
redis.call('DEL', KEYS[1])
return redis.call('PUBLISH', KEYS[1], '')
"""
_OLDEST = (6, 2)
_TIMEOUT_S = 5
COMMANDS = re.split(
    r",\s+",
    """DEL k, EXISTS k, EXPIRE k 1, PEXPIRE k 1, GET k, SET k 1, INCRBY k 1,
    HDEL k f, HEXISTS k f, HGET k f, HGETALL k, HINCRBY k f 1, HLEN k, HMGET k f,
    HSCAN k 0, HSET k f 1,
    LINDEX k 0, LLEN k, LRANGE k 0 0, LSET k 0 1, RPUSH k 1,
    SADD k 1, SISMEMBER k 1, SMEMBERS k, SREM k 1,
    ZADD k 1 m, ZCARD k, ZCOUNT k 0 0, ZRANGE k 0 0, ZRANGEBYSCORE k 0 0, ZREM k m,
    ZREMRANGEBYSCORE k 0 0, ZSCORE k m,
    XACK k g 0, XADD k * f 1, XAUTOCLAIM k g c 0 0, XCLAIM k g c 0 0, XDEL k 0, XGROUP CREATE k g 0,
    XLEN k, XRANGE k - +, XREAD STREAMS k 0, XREADGROUP GROUP g c STREAMS k 0,
    EVALSHA 0 1 k, SCRIPT LOAD return, PUBLISH k 1, SUBSCRIBE k, PSUBSCRIBE k""",
)
"""What the store and Docket send, from scripts too. `k` stands for a key or a channel of ours."""


async def check_redis(url: str) -> list[Finding]:
    """Raises `Unavailable` if the server does not answer."""
    try:
        async with _connect(url) as client:
            info = await _info(client)
            if unfit := _check_kind(info) or await check_commands(url):
                return [unfit]
            found = [await _check_writable(client), *_check_durable(info)]
    except (exceptions.ConnectionError, exceptions.TimeoutError, OSError) as error:
        raise Unavailable("store.redis_down", address=public_address(url)) from error
    return [*found, Finding("warning", "doctor.redis_no_password")] if is_exposed(url) else found


async def check_commands(url: str) -> Finding | None:
    """Find the commands that the server lacks or forbids, without running any.

    Redis checks a command as it queues it in a transaction. We hang up before that is executed.
    """
    async with _connect(url) as client:
        connection = await client.connection_pool.get_connection()  # type: ignore[no-untyped-call]

        async def refuses(command: str) -> bool:
            words = (_KEY if word == "k" else word for word in command.split())
            await connection.send_command(*words)
            try:
                await connection.read_response()
            except exceptions.ResponseError as error:
                # Other errors, such as a full memory, say nothing about this command.
                forbidden = isinstance(error, exceptions.NoPermissionError)
                return forbidden or "NOPERM" in str(error) or "unknown command" in str(error)
            return False

        refused = [it for it in ("MULTI", "EXEC") if await refuses(it)]
        if not refused:
            await connection.send_command("MULTI")
            await connection.read_response()
            refused = [it.split()[0] for it in COMMANDS if await refuses(it)]
    facts = {"commands": ", ".join(refused)}
    return Finding("failure", "doctor.redis_commands", facts) if refused else None


def is_exposed(url: str) -> bool:
    """Whether the server is reached over a network, with no password."""
    options = parse_url(url)
    host = options.get("host", "localhost")
    if options.get("password") or host == "localhost":
        return False
    try:
        return not ip_address(host).is_loopback
    except ValueError:
        return True


def _connect(url: str) -> Redis:
    return Redis.from_url(url, socket_timeout=_TIMEOUT_S, socket_connect_timeout=_TIMEOUT_S)


async def _info(client: Redis) -> Mapping[str, Any]:
    """Not CONFIG, which managed servers disable."""
    try:
        return await client.info()
    except exceptions.ResponseError:
        return {}


def _check_kind(info: Mapping[str, Any]) -> Finding | None:
    if info.get("cluster_enabled"):
        return Finding("failure", "doctor.redis_cluster")
    version = str(info.get("redis_version", ""))
    if () < tuple(map(int, re.findall(r"\d+", version))) < _OLDEST:
        return Finding("failure", "doctor.redis_old", {"version": version})
    return None


async def _check_writable(client: Redis) -> Finding:
    try:
        await client.register_script(_WRITE)([_KEY])
    except exceptions.ResponseError as error:
        detail = str(error).partition(" script: ")[0]
        return Finding("failure", "doctor.redis_unwritable", {"detail": detail})
    return Finding("ok", "doctor.redis_writable")


def _check_durable(info: Mapping[str, Any]) -> list[Finding]:
    appends, policy = info.get("aof_enabled"), info.get("maxmemory_policy")
    found = []
    if appends == 0:
        found.append(Finding("warning", "doctor.redis_no_aof"))
    if policy not in (None, "noeviction"):
        found.append(Finding("warning", "doctor.redis_evicts", {"policy": policy}))
    if None in (appends, policy):
        found.append(Finding("warning", "doctor.redis_unknown"))
    return found or [Finding("ok", "doctor.redis_durable")]
