"""Fetching a link. Names come from a stub resolver, and every socket leads to our own site."""

import gzip
import os
import socket
import tracemalloc
from ipaddress import ip_address

import aiohappyeyeballs
import pytest

from bcrew_adapters.sources import fetch as fetching
from bcrew_adapters.sources.fetch import fetch, is_public
from bcrew_engine.errors import BcrewError
from standins.network import new_authority
from standins.site import Site

PUBLIC = "127.0.0.2"
"""It stands for a public address, so that no test needs a real one."""
MB = 2**20
SPECIAL = """
0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.1 169.254.0.1 172.16.0.1 192.168.0.1 192.0.0.100 192.0.2.1
198.18.0.1 224.0.1.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1 fec0::1 fd00::1 ff0e::1 2001:db8::1
::ffff:10.0.0.1 ::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::10.0.0.1 2002:a00:1::
2001:0:a00:1::1 2a00::5efe:10.0.0.1 3fff::1
"""
"""These are only classified, never fetched."""
PRIVATE_HOSTS = """
wiki.test WIKI.test mixed.test mapped.test 127.0.0.1 １２７。０。０。１ [::1] [0:0:0:0:0:0:0:1]
[::ffff:127.0.0.1] [::ffff:7f00:1]
"""
ODD_HOSTS = """
127.1 2130706433 0x7f000001 0x7f.0.0.1 0177.0.0.1 127.0.0.1. 127.000.000.001 %31%32%37.0.0.1
[::1%25lo] wiki.test.. wiki.test:0 wiki.test:99999 [::1
"""


class Network:
    def __init__(self, site):
        self.site = site
        self.names = {"shop.test": [PUBLIC], "wiki.test": ["127.0.0.1"]}
        self.lookups = []
        self.connections = []
        """The addresses that were asked for."""

    async def look_up(self, host):
        self.lookups.append(host)
        try:
            return [ip_address(it) for it in self.names.get(host, [host])]
        except ValueError:
            raise socket.gaierror from None

    async def connect(self, addr_infos, **_):
        self.connections += [it[4][0] for it in addr_infos]
        connection = socket.socket()
        connection.connect(("127.0.0.1", self.site.port))
        connection.setblocking(False)
        return connection


@pytest.fixture
async def net(monkeypatch):
    for name in [name for name in os.environ if "proxy" in name.lower()]:
        monkeypatch.delenv(name)
    async with Site() as site:
        network = Network(site)
        monkeypatch.setattr(fetching, "look_up", network.look_up)
        monkeypatch.setattr(fetching, "is_public", lambda it: str(it) == PUBLIC or is_public(it))
        monkeypatch.setattr(aiohappyeyeballs, "start_connection", network.connect)
        monkeypatch.setattr(socket, "getaddrinfo", lambda *it, **_: pytest.fail(f"lookup of {it}"))
        site.serve("/a", text="hello")
        yield network


async def refusal(link, hosts=(), most=MB):
    with pytest.raises(BcrewError) as raised:
        await fetch(link, most, hosts)
    return raised.value.code


@pytest.mark.parametrize("address", SPECIAL.split())
def test_a_special_address_is_not_public_in_any_wrapping(address):
    assert not is_public(ip_address(address))


@pytest.mark.parametrize("address", ["11.0.0.1", "2a00::1", "::ffff:11.0.0.1", "64:ff9b::11.0.0.1"])
def test_an_ordinary_address_is_public(address):
    assert is_public(ip_address(address))


async def test_the_connection_goes_to_the_address_that_was_checked(net):
    download = await fetch("http://shop.test/a", MB)
    assert (download.data, download.media_type) == (b"hello", "text/plain; charset=utf-8")
    assert (net.lookups, net.connections) == (["shop.test"], [PUBLIC])
    assert net.site.requests[0].host == "shop.test"


@pytest.mark.parametrize(
    ("host", "code"),
    [
        *((host, "links.private") for host in PRIVATE_HOSTS.split()),
        *((host, "links.bad_address") for host in ODD_HOSTS.split()),
        ("shop.test@127.0.0.1", "links.has_login"),
        ("ana:secret@shop.test", "links.has_login"),
        ("nowhere.test", "links.no_host"),
    ],
)
async def test_a_host_is_refused_before_any_connection_also_after_a_redirect(net, host, code):
    net.names |= {"mixed.test": [PUBLIC, "127.0.0.1"], "mapped.test": ["::ffff:127.0.0.1"]}
    assert await refusal(f"http://{host}/a") == code
    assert net.connections == []
    net.site.redirect("/go", f"http://{host}/a")
    assert await refusal("http://shop.test/go") == code
    assert net.connections == [PUBLIC]


@pytest.mark.parametrize("scheme", ["file", "ftp", "ws"])
async def test_a_redirect_to_another_scheme_is_refused(net, scheme):
    net.site.redirect("/go", f"{scheme}://shop.test/a")
    assert await refusal("http://shop.test/go") == "links.bad_address"
    assert net.site.paths == ["/go"]


async def test_a_name_that_turns_private_is_refused_at_the_next_hop(net, monkeypatch):
    answers = iter([PUBLIC, "127.0.0.1"])

    async def changing(host):
        return [ip_address(next(answers))]

    monkeypatch.setattr(fetching, "look_up", changing)
    net.site.redirect("/go", "/a")
    assert await refusal("http://shop.test/go") == "links.private"
    assert net.connections == [PUBLIC]


async def test_a_listed_host_may_be_private_but_not_where_it_redirects(net):
    assert (await fetch("http://Wiki.test/a", MB, {"wiki.test"})).data == b"hello"
    assert (await fetch("http://wiki.test:81/a", MB, {"wiki.test:81"})).data == b"hello"
    assert await refusal("http://wiki.test:82/a", {"wiki.test:81"}) == "links.private"
    net.site.redirect("/go", "http://127.0.0.1/a")
    assert await refusal("http://wiki.test/go", {"wiki.test"}) == "links.private"


async def test_no_cookie_or_saved_login_is_sent(net, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login ana password secret\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    net.site.redirect("/go", "/a", **{"Set-Cookie": "id=1"})
    assert (await fetch("http://shop.test/go", MB)).data == b"hello"
    sent = {name for request in net.site.requests for name in request.headers}
    assert sent == {"Host", "User-Agent", "Accept", "Accept-Encoding"}


async def test_behind_a_proxy_the_host_is_checked_first(net, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://{net.site.host}")
    assert await refusal("http://wiki.test/a") == "links.private"
    assert await refusal("http://nowhere.test/a") == "links.no_host"
    assert net.connections == []
    await fetch("http://shop.test/a", MB)
    await fetch("http://nowhere.test/a", MB, {"nowhere.test"})
    assert net.connections == ["127.0.0.1"] * 2
    assert [it.raw_path for it in net.site.requests] == [
        "http://shop.test/a",
        "http://nowhere.test/a",
    ]
    monkeypatch.setenv("NO_PROXY", "shop.test")
    await fetch("http://shop.test/a", MB)
    assert net.connections[-1] == PUBLIC


async def test_a_certificate_is_checked(net, tmp_path, monkeypatch):
    authority = new_authority(tmp_path)
    async with Site(authority.tls) as net.site:
        link = net.site.serve("/a", text="hello")
        assert await refusal(link, {"127.0.0.1"}) == "network.file_certificate"
        monkeypatch.setenv("SSL_CERT_FILE", authority.file)
        assert (await fetch(link, MB, {"127.0.0.1"})).data == b"hello"
        assert await refusal("https://shop.test/a") == "network.file_certificate"


async def test_the_size_limit_counts_unpacked_bytes_without_unpacking_them_all(net):
    net.site.serve("/fits", body=bytes(MB))
    net.site.serve("/big", body=bytes(MB + 1))
    packed = gzip.compress(bytes(60 * MB), 1)
    net.site.serve("/packed", body=packed, headers={"Content-Encoding": "gzip"})
    assert len((await fetch("http://shop.test/fits", MB)).data) == MB
    assert await refusal("http://shop.test/big") == "links.too_big"
    tracemalloc.start()
    code = await refusal("http://shop.test/packed")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (code, len(packed) < MB, peak < 15 * MB) == ("links.too_big", True, True)


async def test_each_failure_has_its_own_cause(net, monkeypatch):
    net.site.redirect("/loop", "/loop")
    net.site.serve("/login", status=403)
    net.site.serve("/broken", body=b"not gzip", headers={"Content-Encoding": "gzip"})
    assert await refusal("http://shop.test/loop") == "links.redirects"
    assert await refusal("http://shop.test/login") == "links.forbidden"
    assert await refusal("http://shop.test/gone") == "links.status"
    assert await refusal("http://shop.test/broken") == "links.no_answer"
    monkeypatch.setattr(fetching, "TIMEOUT_S", 0.05)
    assert await refusal("http://shop.test/slow") == "links.slow"
