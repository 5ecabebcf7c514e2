import asyncio
from types import SimpleNamespace

import pytest

from bcrew.i18n import error_text
from bcrew.server import health
from bcrew.server.app import serve
from bcrew.settings import Sources, read_settings
from bcrew.wiring import open_services
from bcrew_engine.errors import BcrewError, Unavailable


async def test_readiness_names_each_part_that_is_not_ready(monkeypatch):
    monkeypatch.setattr(health, "_STORE_WAIT_S", 0.01)
    store = SimpleNamespace(find=lambda thread: asyncio.Event().wait())
    platforms, stopping = {"slack": asyncio.Future(), "discord": asyncio.Future()}, asyncio.Event()
    readiness = health.Readiness(store, platforms, stopping, asyncio.Future())
    assert list(await readiness.problems()) == ["store", "slack", "discord"]

    store.find = lambda thread: asyncio.sleep(0)
    for platform in platforms.values():
        platform.set_result(SimpleNamespace(connected=True, problem=None))
    assert await readiness.problems() == {}

    platforms["discord"].result().connected = False
    stopping.set()
    assert await readiness.problems() == {"discord": "not connected", "bot": "stopping"}


async def test_an_invalid_health_host_is_named_in_the_error():
    with pytest.raises(Unavailable) as refused:
        async with health.listening("127..1", 8080, None, None):
            pass
    assert "change BCREW_HEALTH_HOST" in error_text(refused.value)


async def test_a_crash_is_reported_without_the_exceptions_text(home):
    def connect(handlers):
        raise ValueError("the merger")

    async with open_services(read_settings(Sources({}, {"BCREW_HOME": str(home)}))) as services:
        with pytest.raises(BcrewError) as crash:
            await serve(services, {"slack": connect})
    assert "start it again" in error_text(crash.value)
    assert crash.value.__suppress_context__
