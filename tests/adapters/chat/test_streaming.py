import asyncio

from bcrew_adapters.chat.streaming import StreamingPost
from bcrew_engine.errors import Unavailable
from standins.debates import until


async def test_one_edit_is_in_flight_and_the_next_has_the_newest_text():
    edits, release = [], asyncio.Event()

    async def edit(text):
        edits.append(text)
        await release.wait()

    live = StreamingPost(edit, interval_s=0.001)
    live.update("a")
    await until(lambda: edits)
    live.update("ab")
    live.update("abc")
    release.set()
    await until(lambda: edits[1:])
    await live.close()
    assert edits == ["a", "abc"]


async def test_closing_waits_for_the_edit_in_flight_even_if_it_fails():
    steps = []

    async def edit(text):
        steps.append("sent")
        await asyncio.sleep(0.02)
        steps.append("answered")
        raise Unavailable("chat.store_down")

    live = StreamingPost(edit, interval_s=0.001)
    live.update("a")
    await until(lambda: steps)
    await live.close()
    assert steps == ["sent", "answered"]


async def test_an_edit_waits_for_the_rate_limit_and_then_sends_the_newest_text():
    edits, asked = [], []

    async def edit(text):
        edits.append(text)

    def has_capacity():
        asked.append(True)
        if len(asked) == 1:
            live.update("ab")
        return len(asked) > 3

    live = StreamingPost(edit, interval_s=0.001, has_capacity=has_capacity)
    live.update("a")
    await until(lambda: edits)
    await live.close()
    assert (edits, len(asked)) == (["ab"], 4)
