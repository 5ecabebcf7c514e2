"""A web site on loopback, for links to lead to."""

import asyncio

from aiohttp import web


def article(fact):
    filler = "The shop has compared vans and bicycles for its deliveries over a whole year. " * 4
    return (
        "<html><head><title>Prices</title><script>track()</script></head><body>"
        "<nav><a href='/'>Home</a> <a href='/login'>Sign in</a></nav>"
        f"<main><article><h1>Prices</h1><p>{filler}</p><p>{fact}</p></article></main></body></html>"
    )


class Site:
    def __init__(self, tls=None):
        self.requests = []
        self.go_on = asyncio.Event()
        """Until it is set, pages under `/slow` do not answer."""
        self._pages = {}
        self._tls = tls

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._serve), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls).start()
        self.port = self._runner.addresses[0][1]
        self.host = f"127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        self.go_on.set()
        await self._runner.cleanup()

    @property
    def paths(self):
        return [it.path for it in self.requests]

    def serve(self, path, **response):
        """Takes the arguments of `web.Response`, and returns the link."""
        self._pages[path] = response
        return f"http{'s' if self._tls else ''}://{self.host}{path}"

    def page(self, path, fact):
        return self.serve(path, text=article(fact), content_type="text/html")

    def redirect(self, path, to, **headers):
        return self.serve(path, status=302, headers={"Location": to} | headers)

    async def _serve(self, request):
        self.requests.append(request)
        if request.path.startswith("/slow"):
            await self.go_on.wait()
        return web.Response(**self._pages.get(request.path, {"status": 404}))
