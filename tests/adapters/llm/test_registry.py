import subprocess
import sys
from types import SimpleNamespace

import pytest

from bcrew.presenter import fault_text
from bcrew.settings import Sources, read_settings
from bcrew.wiring import model_registry
from bcrew_adapters.llm.catalog import PROVIDERS, Access
from standins.models import ModelServer, bid
from standins.models_rig import DEVIL, Rig, failure, registry


def agent(provider=None, model=None):
    return DEVIL.model_copy(update={"provider": provider, "model": model})


@pytest.fixture
def local_llms(monkeypatch):
    made = []

    class LocalLLM:
        def __init__(self, name, **options):
            self.name, self.options, self.closed = f"local:{name}", options, False
            made.append(self)

        async def aclose(self):
            self.closed = True

    module = SimpleNamespace(LocalLLM=LocalLLM)
    monkeypatch.setitem(sys.modules, "bcrew_adapters.llm.local.llm", module)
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
    assert registry("ollama:llama3").models_for(agent(provider, model)).main.name == name


def test_agents_on_one_model_share_it():
    models = registry("openai")
    assert models.models_for(agent()).main is models.models_for(agent("openai")).main


async def test_every_call_of_an_agent_with_an_unknown_provider_fails():
    models = registry("openai", bid_model="openai").models_for(agent("mistral", "large"))
    for call in (models.main.prepare, Rig(models.cheap).score, Rig(models.main).speak):
        fault = (await failure(call())).fault
        assert (fault.cause, fault.model) == ("unknown_model", "mistral:large")


@pytest.mark.parametrize(
    ("model", "url", "cheap"),
    [
        ("openai:mine", None, f"openai:{PROVIDERS['openai'].bid_model}"),
        ("openai:mine", "http://127.0.0.1:8000/v1", "openai:mine"),
        ("ollama:mine", None, "ollama:mine"),
    ],
)
def test_the_cheap_model_is_used_only_where_it_is_sure_to_exist(model, url, cheap):
    models = registry(model, access={"openai": Access(base_url=url)})
    assert models.models_for(DEVIL).cheap.name == cheap


@pytest.mark.parametrize(
    ("model", "setting", "compact"),
    [
        ("openai", "", False),
        ("ollama", "", True),
        ("openai", "true", True),
        ("ollama", "no", False),
    ],
)
def test_a_model_is_compact_by_its_provider_unless_the_setting_says_otherwise(
    model, setting, compact
):
    settings = read_settings(Sources({}, {"BCREW_MODEL": model, "BCREW_COMPACT": setting}))
    models = model_registry(settings)
    assert models.models_for(DEVIL).main.profile.compact == compact


async def test_providers_mix_and_each_gets_only_its_own_key():
    async with ModelServer(lambda _: bid(60)) as server:
        # Each address is written the other's way, as people do.
        access = {
            "ollama": Access(base_url=server.anthropic_url),
            "anthropic": Access("a-key", server.openai_url),
        }
        models = registry("anthropic:big", bid_model="ollama:small", access=access)
        await Rig(models.models_for(DEVIL).cheap).score()
        await Rig(models.models_for(DEVIL).main).speak()
        await models.aclose()
    calls = [(each.api, each.model, each.key) for each in server.requests]
    assert calls == [("openai", "small", "no-key"), ("anthropic", "big", "a-key")]


@pytest.mark.parametrize("names", [("local:auto", "openai:m"), ("openai:m", "local:auto")])
async def test_local_and_hosted_models_pair_up(local_llms, names):
    models = registry(names[0], bid_model=names[1])
    pair = models.models_for(DEVIL)
    await models.aclose()
    assert (pair.main.name, pair.cheap.name) == names
    [local] = local_llms
    assert local.options == {"context_tokens": None, "timeout_s": None, "compact": True}
    assert local.closed


@pytest.mark.parametrize("url", ["127.0.0.1/v1", "http://127.0.0.1:port", "http://[::1"])
async def test_a_malformed_address_names_its_setting(url):
    llm = registry("openai", access={"openai": Access(base_url=url)}).models_for(DEVIL).main
    assert "OPENAI_BASE_URL" in fault_text((await failure(llm.prepare())).fault)


def test_an_sdk_is_imported_only_when_its_model_is_prepared_and_off_the_event_loop():
    program = """
import asyncio, sys, threading
from bcrew_adapters.llm.registry import *

def note(event, args):
    if event == "import" and args[0] in ("openai", "anthropic", "aiohttp", "xllamacpp", "numpy"):
        print(args[0], threading.current_thread() is threading.main_thread())

assert not {"openai", "anthropic", "aiohttp"} & sys.modules.keys()
sys.addaudithook(note)
asyncio.run(Connection("ollama", Access()).open())
"""
    imports = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert set(imports) == {"aiohttp False", "openai False"}
