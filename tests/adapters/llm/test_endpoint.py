"""What the vendors' SDKs would do for us: headers, events, proxies, redirects and certificates."""

import json
import ssl
import subprocess
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from bcrew_adapters.llm.catalog import Access
from bcrew_adapters.llm.proxies import proxy_for
from standins.models import ModelServer, Raw, Refusal
from standins.models_stage import DEVIL, KEY, Stage, failure, pool, stage

both = pytest.mark.parametrize("provider", ["openai", "anthropic"])
HELLO = {"choices": [{"delta": {"content": "안녕"}, "finish_reason": "stop"}]}
STREAM = f"data: {json.dumps(HELLO, ensure_ascii=False)}\n\ndata: [DONE]\n\n"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@asynccontextmanager
async def site(handler, tls=None):
    runner = web.ServerRunner(web.Server(handler), shutdown_timeout=0.05)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    try:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@asynccontextmanager
async def at(url, provider="openai"):
    models = pool(provider, access={provider: Access(KEY, url)})
    try:
        yield Stage(None, models.cast(DEVIL))
    finally:
        await models.aclose()


def greeter(seen):
    async def greet(request):
        seen.append((request, request.transport))
        return web.Response(text=STREAM)

    return greet


async def by_sdk(provider, server, body):
    if provider == "openai":
        import openai

        async with openai.AsyncOpenAI(api_key=KEY, base_url=server.openai_url) as client:
            chunks = [it async for it in await client.chat.completions.create(**body)]
        return "".join(it.choices[0].delta.content or "" for it in chunks if it.choices)
    import anthropic

    async with anthropic.AsyncAnthropic(api_key=KEY, base_url=server.anthropic_url) as client:
        events = [it async for it in await client.messages.create(**body)]
    return "".join(it.delta.text for it in events if it.type == "content_block_delta")


@both
async def test_we_ask_and_read_as_the_vendors_sdk_does(provider):
    async with stage(provider, "Rain ruins 빵.") as on:
        assert await on.speak() == await by_sdk(provider, on.server, on.body) == "Rain ruins 빵."
    ours, theirs = on.server.requests
    assert ours.body == theirs.body
    for name in ("Authorization", "X-Api-Key", "Anthropic-Version", "Content-Type"):
        assert ours.headers.get(name) == theirs.headers.get(name)


@pytest.mark.parametrize(
    "stream",
    [
        STREAM.replace("\n", "\r\n"),
        STREAM.replace("data: ", "data:"),
        STREAM.replace('"choices":', '"choices":\ndata:'),
        f": keep-alive\n\nevent: ping\ndata: alive\n\ndata:\n\nid: 1\n{STREAM}",
        f"{STREAM}data: not for us\n\n",
    ],
)
async def test_every_spelling_of_an_event_is_read_a_byte_at_a_time(stream):
    async def dribble(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for byte in stream.encode():
            await response.write(bytes([byte]))
        return response

    async with site(dribble) as url, at(url) as on:
        assert await on.speak() == "안녕"


@pytest.mark.parametrize(
    "body", ["data: " + "x" * 2**23, "data: " + "[" * 10**5 + "\n\n", "data: 7\n\n"], ids=len
)
async def test_an_endless_or_senseless_event_is_invalid(body):
    async with stage("openai", Raw(body)) as on:
        assert (await failure(on.speak())).fault.cause == "invalid"


async def test_an_error_event_need_not_be_json():
    async with stage("anthropic", Raw("event: error\ndata: Upstream is down\n\n")) as on:
        fault = (await failure(on.speak())).fault
    assert (fault.cause, fault.detail) == ("busy", "Upstream is down")


async def test_one_connection_serves_call_after_call():
    seen = []
    async with site(greeter(seen)) as url, at(url) as on:
        assert [await on.speak(), await on.speak()] == ["안녕"] * 2
    assert seen[0][1] is seen[1][1]


async def test_an_address_keeps_its_login_path_and_query():
    seen = []
    async with (
        site(greeter(seen)) as url,
        at(url.replace("//", "//ana:p%40ss@") + "/llm/v1?version=2") as on,
    ):
        await on.speak()
    [(request, _)] = seen
    assert request.path_qs == "/llm/v1/chat/completions?version=2"
    assert request.headers["Authorization"] == "Basic YW5hOnBAc3M="


async def test_a_call_goes_through_the_proxy_with_its_login(monkeypatch):
    seen = []
    async with site(greeter(seen)) as proxy, ModelServer(lambda _: "Direct.") as server:
        monkeypatch.setenv("HTTP_PROXY", proxy.replace("//", "//ana:pass@"))
        async with at(server.openai_url) as on:
            assert await on.speak() == "안녕"
        monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")
        async with at(server.openai_url) as on:
            assert await on.speak() == "Direct."
    [(request, _)] = seen
    assert request.headers["Proxy-Authorization"] == "Basic YW5hOnBhc3M="


@pytest.mark.parametrize(
    ("exempt", "url", "direct"),
    [
        ("", "https://api.example.com", False),
        ("a, *", "https://api.example.com", True),
        ("Example.com", "https://api.example.com", True),
        ("example.com", "https://badexample.com", False),
        (".example.com", "https://api.example.com", True),
        ("*.example.com", "https://example.com", False),
        ("example.com:443", "https://example.com", True),
        ("example.com:8443", "https://example.com", False),
        ("http://localhost/", "http://localhost:11434/v1", True),
        ("10.0.0.0/8", "http://10.1.2.3:8000", True),
        ("10.0.0.0/8", "http://11.1.2.3:8000", False),
        ("[::1]:8000", "http://[::1]:8000", True),
    ],
)
def test_no_proxy_exempts_hosts_domains_and_networks(monkeypatch, exempt, url, direct):
    monkeypatch.setenv("ALL_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", exempt)
    assert proxy_for(url) == (None if direct else "http://127.0.0.1:3128")


@both
async def test_a_redirect_to_another_address_is_followed_without_the_key(provider):
    async with ModelServer(lambda _: Refusal(500)) as other:
        path = "/v1/chat/completions" if provider == "openai" else "/v1/messages"

        async def move(request):
            raise web.HTTPTemporaryRedirect(other.anthropic_url + path)

        async with site(move) as url, at(url, provider) as on:
            await failure(on.speak())
    assert [request.key for request in other.requests] == [""]


async def test_a_redirect_within_the_address_keeps_the_key():
    seen = []

    async def move(request):
        if request.path != "/moved":
            raise web.HTTPPermanentRedirect("/moved")
        return await greeter(seen)(request)

    async with site(move) as url, at(url) as on:
        assert await on.speak() == "안녕"
    assert seen[0][0].headers["Authorization"] == f"Bearer {KEY}"


async def test_a_certificate_is_checked_and_ones_own_can_be_trusted(monkeypatch):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    command = [*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, check=True, capture_output=True)  # noqa: ASYNC221
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    async with site(greeter([]), tls) as url:
        async with at(url) as on:
            assert (await failure(on.speak())).fault.cause == "unreachable"
        monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
        async with at(url) as on:
            assert "SSL_CERT_FILE" in (await failure(on.speak())).fault.detail
        monkeypatch.setenv("SSL_CERT_FILE", "cert.pem")
        async with at(url) as on:
            assert await on.speak() == "안녕"
