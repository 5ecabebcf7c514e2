"""The way to a server and back: events, proxies, redirects and certificates."""

import json
import ssl
import subprocess
from contextlib import suppress

import pytest
from aiohttp import web

from bcrew.presenter import fault_text
from bcrew_adapters.llm.remote import compatible_llm
from bcrew_engine.errors import ModelError
from bcrew_engine.llm import Profile
from standins.models import ModelServer, Raw
from standins.models_rig import KEY, Rig, failure, rig, rig_at, rig_from_settings, site

both = pytest.mark.parametrize("provider", ["openai", "anthropic"])
HELLO = {"choices": [{"delta": {"content": "안녕"}, "finish_reason": "stop"}]}
STREAM = f"data: {json.dumps(HELLO, ensure_ascii=False)}\n\ndata: [DONE]\n\n"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def greeter(seen):
    async def greet(request):
        seen.append((request, request.transport))
        return web.Response(text=STREAM)

    return greet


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

    async with site(dribble) as url, rig_at(url) as on:
        assert await on.speak() == "안녕"


@pytest.mark.parametrize(
    "body", ["data: " + "x" * 2**23, "data: " + "[" * 10**5 + "\n\n", "data: 7\n\n"], ids=len
)
async def test_an_endless_or_senseless_event_is_invalid(body):
    async with rig("openai", Raw(body)) as on:
        assert (await failure(on.speak())).fault.cause == "invalid"


async def test_an_error_event_need_not_be_json():
    async with rig("anthropic", Raw("event: error\ndata: Upstream is down\n\n")) as on:
        fault = (await failure(on.speak())).fault
    assert (fault.cause, fault.detail) == ("busy", "Upstream is down")


async def test_one_connection_serves_call_after_call():
    seen = []
    async with site(greeter(seen)) as url, rig_at(url) as on:
        assert [await on.speak(), await on.speak()] == ["안녕"] * 2
    assert seen[0][1] is seen[1][1]


async def test_an_address_keeps_its_login_path_and_query():
    seen = []
    async with (
        site(greeter(seen)) as url,
        rig_at(url.replace("//", "//ana:p%40ss@") + "/llm/v1?version=2") as on,
    ):
        await on.speak()
    [(request, _)] = seen
    assert request.path_qs == "/llm/v1/chat/completions?version=2"
    assert request.headers["Authorization"] == "Basic YW5hOnBAc3M="


async def test_a_call_goes_through_the_proxy_with_its_login(monkeypatch):
    seen = []
    async with site(greeter(seen)) as proxy, ModelServer(lambda _: "Direct.") as server:
        monkeypatch.setenv("HTTP_PROXY", proxy.replace("//", "//ana:pass@"))
        async with rig_at(server.openai_url) as on:
            assert await on.speak() == "안녕"
        monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")
        async with rig_at(server.openai_url) as on:
            assert await on.speak() == "Direct."
    [(request, _)] = seen
    assert request.headers["Proxy-Authorization"] == "Basic YW5hOnBhc3M="


async def test_a_desktops_socks_proxy_does_not_spoil_the_http_one(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks://127.0.0.1:1")
    async with site(greeter([])) as proxy, ModelServer(lambda _: "Direct.") as server:
        async with rig_at(server.openai_url) as on:
            assert (await failure(on.llm.prepare())).fault.key_setting == "HTTP_PROXY"
        monkeypatch.setenv("HTTP_PROXY", proxy)
        async with rig_at(server.openai_url) as on:
            assert await on.speak() == "안녕"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        async with rig_at(server.openai_url) as on:
            assert await on.speak() == "Direct."


async def test_our_own_server_gets_its_extra_fields_with_no_proxy_or_vendors_header(monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-A: ambient")
    async with site(greeter([])) as proxy, ModelServer(lambda _: "Direct.", key=KEY) as server:
        monkeypatch.setenv("HTTP_PROXY", proxy)
        options = {"profile": Profile(1_000), "timeout_s": 30, "extra_body": {"max_tokens": 7}}
        on = Rig(compatible_llm("local:tiny", server.openai_url, KEY, **options), server)
        assert await on.speak() == "Direct."
        await on.llm.aclose()
    assert (on.body["model"], on.body["max_tokens"]) == ("tiny", 7)
    assert "ambient" not in server.requests[0].headers.values()


@pytest.mark.parametrize(
    ("provider", "address", "settings"),
    [
        ("openai", "OPENAI_BASE_URL", ["OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"]),
        ("anthropic", "ANTHROPIC_BASE_URL", ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_WORKSPACE_ID"]),
        ("azure", "AZURE_OPENAI_ENDPOINT", ["AZURE_OPENAI_API_KEY"]),
    ],
)
async def test_a_redirect_to_another_origin_is_followed_without_our_headers(
    provider, address, settings
):
    first, second = [], []
    async with site(greeter(second)) as other:

        async def move(request):
            first.append(request)
            raise web.HTTPTemporaryRedirect(other)

        async with site(move) as url:
            environ = dict.fromkeys(settings, "private") | {address: url}
            environ[f"{provider.upper()}_CUSTOM_HEADERS"] = "X-Api-Key: private"
            async with rig_from_settings(provider, environ) as on:
                with suppress(ModelError):  # The greeting is in OpenAI's form only.
                    await on.speak()
    [(arrived, _)] = second
    assert str(first[0].headers).count("private") >= len(settings)
    assert "private" not in str(arrived.headers)


async def test_a_redirect_within_the_address_keeps_the_key():
    seen = []

    async def move(request):
        if request.path != "/moved":
            raise web.HTTPPermanentRedirect("/moved")
        return await greeter(seen)(request)

    async with site(move) as url, rig_at(url) as on:
        assert await on.speak() == "안녕"
    assert seen[0][0].headers["Authorization"] == f"Bearer {KEY}"


@both
@pytest.mark.parametrize("headers", [{"Location": "/again"}, {}])
async def test_a_redirect_that_leads_nowhere_blames_the_address(provider, headers):
    async def move(request):
        return web.Response(status=307, headers=headers)

    async with site(move) as url, rig_at(url, provider) as on:
        fault = (await failure(on.speak())).fault
    assert (fault.cause, fault.key_setting) == ("bad_address", f"{provider.upper()}_BASE_URL")


@both
@pytest.mark.parametrize(
    ("status", "error"),
    [
        (403, {"code": "unsupported_country_region_territory", "message": "Not here."}),
        (403, {"message": "Country, region, or territory not supported"}),
        (403, {"type": "forbidden", "message": "Request not allowed"}),
        (400, {"code": 400, "message": "User location is not supported for the API use."}),
    ],
)
async def test_a_refusal_of_the_region_does_not_blame_the_key(provider, status, error):
    async def refuse(request):
        return web.json_response({"error": error}, status=status)

    async with site(refuse) as url, rig_at(url, provider) as on:
        advice = fault_text((await failure(on.speak())).fault)
    assert ("your region" in advice, "KEY" in advice) == (True, False)


async def test_a_certificate_is_checked_and_ones_own_can_be_trusted(monkeypatch):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    command = [*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, check=True, capture_output=True)  # noqa: ASYNC221
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    async with site(greeter([]), tls) as url:
        async with rig_at(url) as on:
            fault = (await failure(on.speak())).fault
        assert (fault.cause, "signed" in fault.detail) == ("bad_certificate", True)
        assert "SSL_CERT_FILE" in fault_text(fault)
        monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
        async with rig_at(url) as on:
            assert "SSL_CERT_FILE" in fault_text((await failure(on.speak())).fault)
        monkeypatch.setenv("SSL_CERT_FILE", "cert.pem")
        async with rig_at(url) as on:
            assert await on.speak() == "안녕"
