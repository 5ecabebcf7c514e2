import asyncio
from contextlib import AsyncExitStack

import pytest

from bcrew.i18n import error_text
from bcrew_adapters.store.redis import open_redis
from bcrew_engine.errors import BadInput, Fenced, Unavailable
from bcrew_engine.ports import SessionInfo
from standins.debates import debate_of, opened, reply, speech
from standins.stores import fake_redis_store, free_port, redis_server


async def refusal(url, kind=Unavailable):
    with pytest.raises(kind) as caught:
        async with open_redis(url):
            pass
    return error_text(caught.value)


async def test_a_server_that_is_down_is_named_without_its_password():
    port = free_port()
    message = await refusal(f"redis://me:hunter22@127.0.0.1:{port}/0")
    assert f"redis://127.0.0.1:{port}/0 does not answer" in message
    assert "hunter22" not in message


@pytest.mark.parametrize(
    "url", ["127.0.0.1:6379", "redis://127.0.0.1:x", "redis://127.0.0.1:1?no=1"]
)
async def test_a_malformed_url_says_how_to_write_it(url):
    assert "write it as" in await refusal(url, BadInput)


@pytest.mark.real_redis
@pytest.mark.parametrize("login", ["", ":wrong@"])
async def test_a_wrong_password_has_its_own_error(tmp_path, login):
    with redis_server(tmp_path, "--requirepass", "right") as port:
        assert "refused the login" in await refusal(f"redis://{login}127.0.0.1:{port}")


@pytest.mark.real_redis
async def test_notifications_reach_another_process_also_after_redis_restarts(tmp_path):
    async def rung_by(other, key):
        with store.subscribe(debate_id) as notification:
            await other.add(debate_id, reply(), key=key)
            return await asyncio.wait_for(notification.wait(), 30)

    url = f"redis://127.0.0.1:{(port := free_port())}"
    async with AsyncExitStack() as clients:
        with redis_server(tmp_path, port=port):
            store, other = [await clients.enter_async_context(open_redis(url)) for _ in range(2)]
            debate_id = await store.create([opened()])
            assert await rung_by(other, "m1")
        with redis_server(tmp_path, port=port):
            assert await rung_by(other, "m2")
            assert len(await store.read(debate_id)) == 3


@pytest.mark.real_redis
async def test_an_append_that_the_client_resends_is_stored_once(tmp_path):
    with redis_server(tmp_path) as port:
        async with open_redis(f"redis://127.0.0.1:{port}") as store:
            debate_id, events = await store.create([opened()]), speech("pm")
            epoch = await store.claim(debate_id)
            for _ in range(2):
                await store.append(
                    debate_id, events, SessionInfo.of(debate_of()), epoch=epoch, after=1
                )
            assert await store.read(debate_id, 1) == events


async def test_a_reply_that_was_deleted_before_it_was_stored_is_never_added():
    async with fake_redis_store() as store:
        debate_id, late = await store.create([opened()]), reply()
        await store.erase(debate_id, late.message_id)
        assert not await store.add(debate_id, late, key=late.message_id)


async def test_a_runner_is_fenced_if_redis_has_lost_its_last_events():
    async with fake_redis_store() as store:
        debate_id = await store.create([opened()])
        epoch, info = await store.claim(debate_id), SessionInfo.of(debate_of())
        with pytest.raises(Fenced):
            await store.append(debate_id, speech("pm"), info, epoch=epoch, after=5)
