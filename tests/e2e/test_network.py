"""The bot in a company's network: behind a proxy, and with a certificate authority of its own."""

import json
import os
import ssl
import sys

import pytest
from aiohttp import web

from bcrew.i18n import error_text
from bcrew.presenter import fault_text
from bcrew_adapters import network
from bcrew_adapters.chat.download import download
from bcrew_engine.errors import Unavailable
from standins.bcrew import run
from standins.cli import bcrew_in_thread
from standins.debates import until
from standins.discord import DiscordServer
from standins.models_rig import failure, rig_at, site
from standins.network import Proxy, new_authority
from standins.serving import open_thread, problems_become, says, serving, watched
from standins.slack import SlackServer
from standins.stores import free_port

both = pytest.mark.parametrize("platform", [SlackServer, DiscordServer])


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return new_authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    for name in list(os.environ):
        if "proxy" in name.lower() or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


@pytest.fixture
async def proxy():
    async with Proxy() as proxy:
        yield proxy


@pytest.fixture
def company(authority, proxy):
    return {"SSL_CERT_FILE": authority.file, "HTTPS_PROXY": proxy.url}


@pytest.fixture
async def file_url(authority):
    async def answer(request):
        return web.Response(body=b"Rent is 900.")

    async with site(answer, authority.tls) as url:
        yield url


@both
@pytest.mark.parametrize("exempt", [False, True])
async def test_calls_sockets_and_files_all_use_the_proxy_or_none_does(
    models, authority, proxy, company, platform, exempt
):
    env = company | {"NO_PROXY": "127.0.0.0/8" if exempt else "example.com"}
    async with platform(tls=authority.tls) as chat, serving(chat, **env) as bot:
        thread = await open_thread(chat, agents="devil", turns=1, mode="decide")
        await says(chat, thread, "Go on, or sum up?")
        await chat.reply(thread, "See the lease.", files={"lease.txt": b"Rent is 900."})
        await until(lambda: any("Rent is 900." in it.text for it in models.requests))
    assert proxy.exits == (set() if exempt else proxy.exits | chat.callers)
    assert chat.callers
    assert "through the proxy at 127.0.0.1" in bot.err
    assert "hunter2" not in bot.err


@both
@pytest.mark.parametrize(
    ("change", "advice"),
    [
        (lambda url: {"SSL_CERT_FILE": ""}, "certificate of 127.0.0.1 is not trusted"),
        (lambda url: {"SSL_CERT_FILE": "gone.pem"}, "SSL_CERT_FILE is not a readable file"),
        (lambda url: {"HTTPS_PROXY": url.replace("ana", "bob")}, "proxy refused a connection"),
        (lambda url: {"HTTPS_PROXY": f"127.0.0.1:{free_port()}"}, "proxy does not answer"),
        (lambda url: {"HTTPS_PROXY": url.replace("http", "socks5")}, "HTTPS_PROXY is not the"),
    ],
)
async def test_doctor_and_the_start_name_a_proxy_or_a_certificate(
    models, authority, proxy, company, platform, change, advice
):
    async with platform(tls=authority.tls) as chat:
        env = chat.env | company | change(proxy.url)
        doctor, bot = await bcrew_in_thread("doctor", **env), await run("serve", **env)
    assert (doctor.code, bot.code) == (1, 1)
    assert advice in doctor.out
    assert advice in json.loads(bot.err.splitlines()[-1])["message"]
    assert "hunter2" not in doctor.out + bot.err


async def test_doctor_finds_that_only_slacks_socket_is_blocked(models, authority):
    async with SlackServer() as chat, SlackServer(tls=authority.tls) as sockets:
        chat.socket_url = sockets.socket_url
        doctor = await bcrew_in_thread("doctor", **chat.env)
    assert "certificate of 127.0.0.1 is not trusted" in doctor.out


@both
async def test_readyz_names_a_proxy_that_stops_letting_the_bot_through(
    models, authority, proxy, company, platform
):
    name = platform.__name__.removesuffix("Server").lower()
    async with platform(tls=authority.tls) as chat, watched(chat, **company) as bot:
        await problems_become(bot, {})
        proxy.refuses = True
        await (chat.hang_up() if name == "slack" else chat.gateway.hang_up(4000))
        await problems_become(bot, {name: "not connected: refused by the proxy"})


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the store is not a file")
async def test_downloads_trust_the_systems_store(authority, file_url, monkeypatch):
    with pytest.raises(Unavailable) as refused:
        await download("lease.txt", file_url, 100)
    assert "lease.txt, because I do not trust the certificate" in error_text(refused.value)

    paths = ssl.get_default_verify_paths()._replace(openssl_cafile=authority.file)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    monkeypatch.setattr(network, "_load_certificates", network._load_certificates.__wrapped__)
    assert await download("lease.txt", file_url, 100) == b"Rent is 900."


@pytest.mark.parametrize(
    ("no_proxy", "direct"),
    [
        ("", False),
        ("example.com, 10.0.0.0/8", False),
        ("*", True),
        ("example.com, 127.0.0.1", True),
        ("127.0.0.0/8", True),
    ],
)
async def test_models_and_downloads_read_no_proxy_alike(
    proxy, company, file_url, monkeypatch, no_proxy, direct
):
    for name, value in (company | {"NO_PROXY": no_proxy}).items():
        monkeypatch.setenv(name, value)
    await download("lease.txt", file_url, 100)
    async with rig_at(file_url) as on:
        assert (await failure(on.speak())).fault.cause == "bad_address"
    assert len(proxy.ports) == (0 if direct else 2)


async def test_models_and_downloads_name_a_proxy_that_refuses(proxy, file_url, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    proxy.refuses = True
    with pytest.raises(Unavailable) as refused:
        await download("lease.txt", file_url, 100)
    assert "lease.txt through my proxy" in error_text(refused.value)
    async with rig_at(file_url) as on:
        assert "proxy refused with 403" in fault_text((await failure(on.speak())).fault)


async def test_readyz_names_a_slack_token_that_has_been_revoked(models):
    async with SlackServer() as chat, watched(chat) as bot:
        thread = await open_thread(chat, agents="devil", turns=1, mode="decide")
        await says(chat, thread, "Go on, or sum up?")
        for method in ("chat.postMessage", "reactions.add", "conversations.replies", "users.info"):
            chat.faults[method] = ["token_revoked"] * 100
        await chat.reply(thread, "And the rent?")
        await problems_become(bot, {"slack": "bot token refused"})
        await until(lambda: "no longer accepts the bot's token" in bot.err)
        chat.faults.clear()
        await problems_become(bot, {})
