import pytest

from standins.bcrew import KEY, lively, model_env
from standins.discord import DiscordServer
from standins.models import ModelServer
from standins.site import Site
from standins.slack import SlackServer
from standins.stores import redis_server


@pytest.fixture
async def models(monkeypatch):
    async with ModelServer(lively, key=KEY) as server:
        for name, value in model_env(server).items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
async def site(models, monkeypatch):
    async with Site() as site:
        monkeypatch.setenv("BCREW_LINKS", "true")
        monkeypatch.setenv("BCREW_LINK_HOSTS", site.host)
        yield site


@pytest.fixture
def redis_url(tmp_path):
    with redis_server(tmp_path) as port:
        yield f"redis://127.0.0.1:{port}"


PLATFORMS = {"slack": SlackServer, "discord": DiscordServer}


@pytest.fixture(params=PLATFORMS)
async def chat(request, models):
    async with PLATFORMS[request.param]() as server:
        yield server
        assert server.violations == []
