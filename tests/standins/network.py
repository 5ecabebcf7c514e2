"""A company's network on loopback: a throwaway certificate authority, and a proxy."""

import asyncio
import ssl
import subprocess
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web


@dataclass(frozen=True)
class Authority:
    file: str
    """Its own certificate."""
    tls: ssl.SSLContext
    """For a server on 127.0.0.1, whose certificate it has signed."""


def new_authority(folder):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    for options in (
        "-keyout ca.key -out ca.pem -subj /CN=ca -addext keyUsage=keyCertSign",
        "-keyout key.pem -out cert.pem -subj /CN=server -CA ca.pem -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{make} {options}".split(), cwd=folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    return Authority(str(folder / "ca.pem"), tls)


class Proxy:
    """Tunnels to 127.0.0.1 and nowhere else, for the login in `url`."""

    def __init__(self):
        self.refuses = False
        self.ports = []
        """The far end of each tunnel that was opened."""
        self.exits = set()
        """The ports that its tunnels come from, by which a server can tell them."""
        self._tunnels = []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://ana:hunter2@127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for writer in self._tunnels:
            writer.close()
        await self._server.wait_closed()

    async def _serve(self, reader, writer):
        self._tunnels.append(writer)
        with suppress(OSError, asyncio.IncompleteReadError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            host, _, port = head.split()[1].partition(":")
            if "Basic YW5hOmh1bnRlcjI=" not in head:
                writer.write(b"HTTP/1.1 407 Log in\r\nContent-Length: 0\r\n\r\n")
            elif self.refuses or host != "127.0.0.1":
                writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
            else:
                far_reader, far_writer = await asyncio.open_connection(host, port)
                self.ports.append(int(port))
                self.exits.add(far_writer.get_extra_info("sockname")[1])
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))
        writer.close()


def noting_callers(ports):
    @web.middleware
    async def note(request, handler):
        if request.transport:
            ports.add(request.transport.get_extra_info("peername")[1])
        return await handler(request)

    return note


async def _copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
    writer.close()
