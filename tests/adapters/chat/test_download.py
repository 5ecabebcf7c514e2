import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bcrew_adapters.chat import download as module
from bcrew_adapters.chat.download import download
from bcrew_engine.errors import Unavailable


async def answer(request):
    match request.path:
        case "/endless" | "/stalled":
            response = web.StreamResponse()
            await response.prepare(request)
            while request.path == "/endless":
                await response.write(b"x" * 4096)
                await asyncio.sleep(0)
            await asyncio.Event().wait()
        case "/login":
            return web.Response(text="<p>Sign in", content_type="text/html")
        case "/page.html":
            headers = {"Content-Disposition": "attachment"}
            return web.Response(text="<p>Ours", content_type="text/html", headers=headers)
        case "/away":
            raise web.HTTPFound(request.query["to"])
        case "/token":
            return web.Response(text=request.headers.get("Authorization", "none"))
    raise web.HTTPNotFound


def server():
    app = web.Application()
    app.router.add_get("/{any}", answer)
    return TestServer(app, host="127.0.0.1")


async def test_a_download_stops_at_the_byte_limit():
    async with server() as host:
        assert await download("a", str(host.make_url("/endless")), 10_000) == b"x" * 10_000
        assert await download("a", str(host.make_url("/page.html")), 100) == b"<p>Ours"


@pytest.mark.parametrize("path", ["/login", "/missing", "/stalled"])
async def test_a_response_that_is_not_the_file_raises_an_error_with_the_files_name(
    path, monkeypatch
):
    monkeypatch.setattr(module, "TIMEOUT_S", 0.2)
    async with server() as host:
        with pytest.raises(Unavailable) as caught:
            await download("plan.md", str(host.make_url(path)), 100)
    assert (caught.value.code, caught.value.facts) == ("input.not_fetched", {"file": "plan.md"})


async def test_a_redirect_to_another_host_does_not_take_the_token_along():
    async with server() as host, server() as other:
        url = str(host.make_url("/away").with_query(to=str(other.make_url("/token"))))
        assert await download("a", url, 100, headers={"Authorization": "secret"}) == b"none"
