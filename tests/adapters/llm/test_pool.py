import subprocess
import sys
from types import SimpleNamespace

import pytest

from bcrew_adapters.llm.catalog import PROVIDERS, Access
from bcrew_engine.types import Bid
from standins.models import ModelServer, bid
from standins.models_stage import DEVIL, Stage, failure, pool, stage


def agent(provider=None, model=None):
    return DEVIL.model_copy(update={"provider": provider, "model": model})


def script(request):
    return bid(60) if request.is_bid else "Hosted."


@pytest.fixture
def local_models(monkeypatch):
    made = []

    class LocalModel:
        parallel = False

        def __init__(self, name, **limits):
            self.name, self.limits, self.closed = f"local:{name}", limits, False
            made.append(self)

        async def bid(self, cue, meter):
            return Bid(agent=cue.agent.id, score=7)

        async def speak(self, cue, meter):
            yield "Local."

        async def aclose(self):
            self.closed = True

    module = SimpleNamespace(LocalModel=LocalModel)
    monkeypatch.setitem(sys.modules, "bcrew_adapters.llm.local.model", module)
    return made


@pytest.mark.parametrize(
    ("provider", "model", "name"),
    [
        (None, None, "ollama:llama3"),
        ("Anthropic", None, f"anthropic:{PROVIDERS['anthropic'].model}"),
        (None, "gemma4:12b", "ollama:gemma4:12b"),
        (None, "openai:gpt-6-luna", "openai:gpt-6-luna"),
        ("openai", "gpt-6-luna", "openai:gpt-6-luna"),
        ("openai", "openai:gpt-6-luna", "openai:gpt-6-luna"),
        ("openai", "google:gemma", "openai:google:gemma"),
    ],
)
def test_an_agents_file_overrides_the_default(provider, model, name):
    assert pool("ollama:llama3").cast(agent(provider, model)).name == name


def test_agents_on_one_model_share_it():
    models = pool("openai")
    assert models.cast(agent()) is models.cast(agent("openai"))


async def test_an_unknown_provider_benches_only_its_agent():
    on = Stage(None, pool("openai", bid_model="openai").cast(agent("mistral", "large")))
    for call in (on.model.prepare, on.bid, on.speak):
        fault = (await failure(call())).fault
        assert (fault.lasting, fault.model) == (True, "mistral:large")


@pytest.mark.parametrize(("model", "official"), [("openai:mine", False), ("ollama:mine", True)])
async def test_the_speaker_bids_where_the_cheap_model_may_be_missing(model, official):
    async with stage(model, script, official=official) as on:
        await on.bid()
    assert on.body["model"] == "mine"


async def test_providers_mix_and_each_gets_only_its_own_key():
    async with ModelServer(script) as server:
        # Each address is written the other's way, as people do.
        access = {
            "ollama": Access(base_url=server.anthropic_url),
            "anthropic": Access("a-key", server.openai_url),
        }
        models = pool("anthropic:big", bid_model="ollama:small", access=access)
        on = Stage(server, models.cast(DEVIL))
        await on.bid()
        await on.speak()
        await models.aclose()
    calls = [(each.api, each.model, each.key) for each in server.requests]
    assert calls == [("openai", "small", "no-key"), ("anthropic", "big", "a-key")]


@pytest.mark.parametrize(
    ("model", "bid_model", "said", "score"),
    [("local", "openai:m", "Local.", 60), ("openai:m", "local", "Hosted.", 7)],
)
async def test_local_and_hosted_models_pair_up(local_models, model, bid_model, said, score):
    async with ModelServer(script) as server:
        models = pool(
            model, bid_model=bid_model, access={"openai": Access(None, server.openai_url)}
        )
        on = Stage(server, models.cast(DEVIL))
        assert (await on.speak(), (await on.bid()).score) == (said, score)
        await models.aclose()
    [local] = local_models
    assert local.limits == {"context_tokens": None, "timeout_s": None}
    assert local.closed
    assert not on.model.parallel


@pytest.mark.parametrize("url", ["127.0.0.1/v1", "http://127.0.0.1:port", "http://[::1"])
async def test_a_malformed_address_names_its_setting(url):
    model = pool("openai", access={"openai": Access(base_url=url)}).cast(DEVIL)
    assert "OPENAI_BASE_URL" in (await failure(Stage(None, model).bid())).fault.detail


def test_importing_the_pool_loads_no_sdk():
    code = "import sys, bcrew_adapters.llm.pool; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"openai", "anthropic", "aiohttp", "xllamacpp", "numpy"} & set(loaded)
