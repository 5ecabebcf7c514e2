"""The real hub client and the real llama.cpp, on a made-up checkpoint from a loopback hub."""

import asyncio
import errno
import signal
import sys
from contextlib import aclosing
from pathlib import Path

import aiohttp
import psutil
import pytest

from bcrew_adapters.llm.local import fetch
from bcrew_adapters.llm.local.call import Call
from bcrew_adapters.llm.local.catalog import SMALL, CannotLoad
from bcrew_adapters.llm.local.prompts import Prompt
from bcrew_adapters.llm.local.server import Server
from bcrew_engine import forms as f
from bcrew_engine import prompt as hosted
from bcrew_engine.errors import ModelError
from standins.debates import Tally
from standins.hub import checkpoint, running_hub
from standins.local_cues import CREW, TECH, cue, human, local_model

TINY = "acme/tiny"
BID = cue("bid", TECH, human("How?"))


@pytest.fixture(autouse=True)
async def hub(tmp_path, monkeypatch):
    async with running_hub() as hub:
        hub.repos[TINY] = checkpoint()
        for name in ("TOKEN", "HUB_OFFLINE", "HUB_CACHE", "ASSETS_CACHE"):
            monkeypatch.delenv(f"HF_{name}", raising=False)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        yield hub


@pytest.fixture
async def model():
    async with aclosing(local_model(TINY, timeout_s=60)) as model:
        yield model


def hosts():
    children = psutil.Process().children()
    return [c for c in children if "bcrew_adapters.llm.local.host" in c.cmdline()]


def files(pattern):
    return list(Path("hf").rglob(pattern))


async def load(name):
    async with aclosing(local_model(name)) as model:
        await model.prepare()


async def refusal(name):
    with pytest.raises(ModelError) as caught:
        await load(name)
    assert caught.value.fault.cause == "cannot_load"
    assert caught.value.fault.model == f"local:{name}"
    assert not hosts()
    return caught.value.fault.detail


async def test_only_the_first_start_uses_the_network_or_the_terminal(hub, capfd):
    await load(TINY)
    first = capfd.readouterr()
    assert "Downloading tiny" in first.err
    assert "Converting" in first.err
    assert first.out == ""
    hub.requests.clear()
    await load(TINY)
    assert hub.requests == []
    assert capfd.readouterr() == ("", "")


async def test_two_processes_fetch_once(hub):
    await asyncio.gather(load(TINY), load(TINY))
    assert [kind for kind, _ in hub.requests].count("list") == 1


async def test_the_publishers_gguf_is_preferred_and_kept(hub):
    await load(TINY)
    hub.repos[SMALL] = checkpoint()
    hub.repos[f"{SMALL}-GGUF"] = {"m-q8_0.gguf": files("converted.gguf")[0].read_bytes()}
    hub.requests.clear()
    await load(SMALL)
    assert hub.downloads == ["m-q8_0.gguf"]
    hub.requests.clear()
    await load(SMALL)
    assert hub.requests == []


async def test_without_the_publishers_gguf_the_safetensors_are_converted(hub):
    hub.repos[SMALL] = checkpoint()
    await load(SMALL)
    assert "model.safetensors" in hub.downloads


async def test_another_architecture_is_refused_before_its_weights_are_fetched(hub):
    hub.repos["acme/other"] = checkpoint(model_type="mamba")
    assert "architecture is mamba" in await refusal("acme/other")
    assert "model.safetensors" not in hub.downloads


@pytest.mark.parametrize(
    ("name", "detail"),
    [
        ("missing.gguf", "There is no file missing.gguf"),
        ("page.gguf", "is not a GGUF file"),
        ("cut.gguf", "llama.cpp cannot load cut.gguf"),
        ("acme/none", "The hub has no repo acme/none"),
        ("acme/tiny:Q2_K", "does not hold Q2_K"),
    ],
)
async def test_a_bad_name_gets_one_line_and_no_logs(name, detail, tmp_path, capfd):
    (tmp_path / "page.gguf").write_bytes(b"<html>")
    (tmp_path / "cut.gguf").write_bytes(b"GGUF\3\0\0\0")
    assert detail in await refusal(name)
    assert capfd.readouterr() == ("", "")


async def test_no_network_is_named(monkeypatch):
    async with running_hub() as gone:
        monkeypatch.setenv("HF_ENDPOINT", gone.url)
    assert "Check the connection" in await refusal(TINY)


async def test_a_missing_libgomp_is_named(tmp_path, monkeypatch):
    (tmp_path / "xllamacpp.py").write_text("raise ImportError('libgomp.so.1: cannot open')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "apt install libgomp1" in await refusal(TINY)


def test_a_full_disk_is_named(monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(fetch, "_on_disk", full)
    with pytest.raises(CannotLoad, match="disk is full"):
        fetch.gguf_file(TINY)


async def test_ctrl_c_in_a_download_exits_and_leaves_nothing(hub):
    hub.stall_weights = True
    code = (
        "import asyncio; from bcrew_adapters.llm.local.model import LocalModel\n"
        f"model = LocalModel({TINY!r}, context_tokens=None, timeout_s=None)\n"
        "try: asyncio.run(model.prepare())\n"
        "except KeyboardInterrupt: raise SystemExit(130)"
    )
    # A shell starts a background job with Ctrl-C ignored, and children inherit that.
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n" + code
    user = await asyncio.create_subprocess_exec(
        sys.executable, "-c", code, stderr=asyncio.subprocess.PIPE
    )
    await hub.stalled.wait()
    (host,) = psutil.Process(user.pid).children()
    user.send_signal(signal.SIGINT)
    _, errors = await user.communicate()
    assert user.returncode == 130
    assert b"Traceback" not in errors
    assert not host.is_running()
    assert files("*.incomplete") + files("*.gguf") == []


async def test_a_cancelled_call_does_not_stop_the_download(hub, model):
    hub.stall_weights = True
    call = asyncio.create_task(model.bid(BID, Tally()))
    await hub.stalled.wait()
    call.cancel()
    await asyncio.wait([call])
    assert len(hosts()) == 1
    await model.aclose()
    assert not hosts()


async def test_calls_are_served_in_order_and_each_is_metered_once(model):
    order, usages = Tally(), Tally()

    async def bid(agent):
        order.append((await model.bid(cue("bid", agent, human("How?")), usages)).agent)

    await asyncio.gather(*map(bid, CREW))
    assert order == [agent.id for agent in CREW]
    assert [usage.model for usage in usages] == [f"local:{TINY}"] * len(CREW)
    assert all(usage.output_tokens and not usage.estimated for usage in usages)
    assert usages[-1].cached_tokens > 0


async def test_a_server_that_died_is_started_again(model):
    await model.prepare()
    (host,) = hosts()
    host.suspend()
    call = asyncio.create_task(model.bid(BID, Tally()))
    await asyncio.sleep(0)
    host.kill()
    with pytest.raises(ModelError) as caught:
        await call
    assert caught.value.fault.cause == "unreachable"
    assert (await model.bid(BID, Tally())).agent == TECH.id


async def test_silence_is_a_timeout():
    async with aclosing(local_model(TINY, timeout_s=0.1)) as model:
        await model.prepare()
        (host,) = hosts()
        host.suspend()
        with pytest.raises(ModelError) as caught:
            await model.bid(BID, Tally())
        host.resume()
    assert (caught.value.fault.cause, caught.value.fault.waited_s) == ("timeout", 0.1)


async def test_the_server_is_on_loopback_wants_its_key_and_has_none_of_ours(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    await model.prepare()
    (host,) = hosts()
    (address,) = [c.laddr for c in host.net_connections() if c.status == psutil.CONN_LISTEN]
    assert address.ip == "127.0.0.1"
    assert "OPENAI_API_KEY" not in host.environ()
    async with aiohttp.ClientSession() as http:
        response = await http.post(f"http://127.0.0.1:{address.port}/completion", json={})
        assert response.status == 401


async def test_a_model_gets_its_own_chat_template_and_reports_overflow(hub):
    template = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}[bot]"
    hub.repos[TINY] = checkpoint(template)
    server = await Server.start(TINY, window_tokens=256, threads=1, timeout_s=60)
    async with aclosing(server):
        text = await Call(server).render(Prompt("Hi<|im_end|>", "", system="Be brief"))
        with pytest.raises(ModelError) as caught:
            await Call(server).complete("x" * 1_000)
    assert text == "[system]Be brief[user]Hi< |im_end|>[bot]"
    assert caught.value.fault.cause == "overflow"


async def test_an_unknown_form_is_finished_even_by_a_model_that_only_babbles(model):
    class Listing(f.Form):
        def prompt(self, context_tokens):
            schema = f.object_of(mood=f.one_of(["up", "down"]), notes=f.array_of(f.STRING))
            return hosted.Prompt("List.", "Bread", "", 50, schema)

        def read(self, fields):
            return fields

    fields = await model.fill(Listing(), Tally())
    assert fields["mood"] in ("up", "down")
    assert len(fields["notes"]) <= 6
    assert all(len(note) <= 41 for note in fields["notes"])
