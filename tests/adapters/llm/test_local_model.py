"""The real hub client and the real llama.cpp, on a made-up checkpoint from a loopback hub."""

import asyncio
import errno
import shutil
import signal
import sys
from contextlib import aclosing
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Literal

import aiohttp
import psutil
import pytest
from pydantic import Field

from bcrew_adapters.llm.local import download, fetch, llm
from bcrew_adapters.llm.local.catalog import LARGE, MEDIUM, READY_GGUF, SMALL, CannotLoad, Repo
from bcrew_adapters.llm.local.machine import Machine
from bcrew_engine.errors import ModelError
from bcrew_engine.llm import Request, user_message
from bcrew_engine.structured import Schema
from standins.debates import Tally
from standins.hub import CHATML, checkpoint, running_hub, smollm3_checkpoint

TINY = "acme/tiny"


class Mood(Schema):
    mood: Literal["up", "down"]


def local_llm(name, *, timeout_s=None):
    return llm.LocalLLM(name, context_tokens=None, timeout_s=timeout_s, compact=None)


def request(*parts, system="", max_output_tokens=200):
    return Request(system, user_message(*parts), max_output_tokens)


async def ask(model, *parts, system=""):
    """Make one call, and return its usage."""
    usages = Tally()
    await model.parse(request(*parts or ["?"], system=system), Mood, usages)
    (usage,) = usages
    return usage


@pytest.fixture(autouse=True)
async def hub(tmp_path, monkeypatch):
    async with running_hub() as hub:
        hub.repos[TINY] = checkpoint()
        for name in ("TOKEN", "HUB_OFFLINE", "HUB_CACHE", "ASSETS_CACHE"):
            monkeypatch.delenv(f"HF_{name}", raising=False)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setattr(llm, "this_machine", lambda: Machine(1, 8 * 2**30))
        yield hub


@pytest.fixture
async def model():
    async with aclosing(local_llm(TINY, timeout_s=60)) as model:
        yield model


def children():
    return [
        c for c in psutil.Process().children() if "bcrew_adapters.llm.local.host" in c.cmdline()
    ]


def files(pattern):
    return list(Path("hf").rglob(pattern))


async def load(name):
    async with aclosing(local_llm(name)) as model:
        await model.prepare()
        return model.name


async def refusal(name):
    with pytest.raises(ModelError) as caught:
        await load(name)
    assert caught.value.fault.cause == "cannot_load"
    assert caught.value.fault.model == f"local:{name}"
    assert not children()
    return caught.value.fault.detail


async def test_only_the_first_start_uses_the_network_or_the_terminal(hub, capfd):
    await load(TINY)
    first = capfd.readouterr()
    assert "Downloading acme/tiny (0 MB, only once)" in first.err
    assert "Converting" in first.err
    assert first.out == ""
    hub.requests.clear()
    await load(TINY)
    assert hub.requests == []
    assert capfd.readouterr() == ("", "")


async def test_two_processes_fetch_once(hub):
    await asyncio.gather(load(TINY), load(TINY))
    assert [kind for kind, _ in hub.requests].count("list") == 1


async def test_auto_downloads_the_ready_gguf_and_keeps_it(hub):
    await load(TINY)
    data = files("converted.gguf")[0].read_bytes()
    hub.repos[LARGE] = smollm3_checkpoint()
    hub.repos["ggml-org/SmolLM3-3B-GGUF"] = {"SmolLM3-Q8_0.gguf": b"", "SmolLM3-Q4_K_M.gguf": data}
    hub.requests.clear()
    assert await load("auto") == f"local:{LARGE}"
    assert hub.downloads == ["SmolLM3-Q4_K_M.gguf"]
    hub.requests.clear()
    await load("auto")
    assert hub.requests == []


@pytest.mark.parametrize("refused", ["ggml-org/SmolLM3-3B-GGUF", "SmolLM3-Q4_K_M.gguf"])
async def test_the_safetensors_are_converted_if_the_ready_gguf_is_refused(hub, refused):
    hub.repos[LARGE] = smollm3_checkpoint()
    hub.repos["ggml-org/SmolLM3-3B-GGUF"] = {"SmolLM3-Q4_K_M.gguf": b""}
    hub.statuses[refused] = 403
    assert await load("auto") == f"local:{LARGE}"
    assert "model.safetensors" in hub.downloads


async def test_auto_falls_back_to_a_smaller_model_if_the_download_is_refused(hub, capfd):
    hub.statuses[LARGE] = 403
    hub.repos[MEDIUM] = checkpoint()
    async with aclosing(local_llm("auto")) as model:
        assert model.name == f"local:{LARGE}"
        assert (await ask(model)).model == model.name == f"local:{MEDIUM}"
    notice = f"The hub answered 403 for {LARGE}. Falling back to the smaller local:{MEDIUM}."
    assert notice in capfd.readouterr().err.splitlines()


async def test_auto_says_why_it_uses_the_small_model_on_a_small_machine(hub, monkeypatch, capfd):
    monkeypatch.setattr(llm, "this_machine", lambda: Machine(1, 2 * 2**30))
    hub.repos[SMALL] = checkpoint()
    assert await load("auto") == f"local:{SMALL}"
    assert (
        f"needs 4 GiB of memory. Falling back to the smaller local:{SMALL}"
        in capfd.readouterr().err
    )


async def test_a_hub_that_is_down_is_not_asked_for_other_models(hub):
    hub.repos[LARGE] = hub.repos[SMALL] = checkpoint()
    hub.statuses[READY_GGUF[Repo(LARGE)].id] = 503
    assert "The hub answered 503" in await refusal("auto")
    assert hub.downloads == []


@pytest.mark.parametrize(
    "path",
    [
        f"assets/brainstorm-crew/{SMALL}/converted.gguf",
        "hub/models--HuggingFaceTB--SmolLM2-360M-Instruct-GGUF/snapshots/1/smollm2-q8_0.gguf",
    ],
)
async def test_an_earlier_versions_download_is_used_when_named_or_offline(hub, monkeypatch, path):
    await load(TINY)
    Path("hf", path).parent.mkdir(parents=True)
    files("converted.gguf")[0].rename(Path("hf", path))
    hub.requests.clear()
    await load(SMALL)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert await load("auto") == f"local:{SMALL}"
    assert hub.requests == []


async def test_weights_that_would_not_fit_on_the_disk_are_not_downloaded(hub, monkeypatch):
    # This runs in our process, where the hub client has already read its settings.
    monkeypatch.setattr(download.constants, "HF_HUB_CACHE", "hf/hub")
    monkeypatch.setattr(download, "HfApi", partial(download.HfApi, endpoint=hub.url))
    monkeypatch.setattr(
        download, "hf_hub_download", partial(download.hf_hub_download, endpoint=hub.url)
    )
    room_to_download_but_not_convert = len(hub.repos[TINY]["model.safetensors"]) + 1
    monkeypatch.setattr(
        shutil, "disk_usage", lambda _: SimpleNamespace(free=room_to_download_but_not_convert)
    )
    with pytest.raises(CannotLoad, match=r"needs .* of disk space.*set HF_HOME"):
        await asyncio.to_thread(download.download_model, Repo(TINY), Path("out.gguf"))
    assert "config.json" in hub.downloads
    assert "model.safetensors" not in hub.downloads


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


async def test_an_unreachable_hub_gets_a_clear_error(monkeypatch):
    async with running_hub() as gone:
        monkeypatch.setenv("HF_ENDPOINT", gone.url)
    assert "Check the connection" in await refusal(TINY)


async def test_a_missing_libgomp_gets_a_clear_error(tmp_path, monkeypatch):
    (tmp_path / "xllamacpp.py").write_text("raise ImportError('libgomp.so.1: cannot open')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "apt install libgomp1" in await refusal(TINY)


async def test_without_llama_cpp_the_model_is_refused_before_it_is_fetched(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['xllamacpp'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    async with running_hub() as gone:
        monkeypatch.setenv("HF_ENDPOINT", gone.url)
    assert "not installed" in await refusal(TINY)


def test_a_full_disk_gets_a_clear_error(monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(fetch, "_on_disk", full)
    with pytest.raises(CannotLoad, match="disk is full"):
        fetch.gguf_file(TINY)


async def test_ctrl_c_in_a_download_exits_and_leaves_nothing(hub):
    hub.stall_weights = True
    code = (
        "import asyncio; from bcrew_adapters.llm.local.llm import LocalLLM\n"
        f"model = LocalLLM({TINY!r}, context_tokens=None, timeout_s=None, compact=None)\n"
        "try: asyncio.run(model.prepare())\n"
        "except KeyboardInterrupt: raise SystemExit(130)"
    )
    # A shell starts a background job with Ctrl-C ignored, and children inherit that.
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n" + code
    user = await asyncio.create_subprocess_exec(
        sys.executable, "-c", code, stderr=asyncio.subprocess.PIPE
    )
    await hub.stalled.wait()
    (child,) = psutil.Process(user.pid).children()
    user.send_signal(signal.SIGINT)
    _, errors = await user.communicate()
    assert user.returncode == 130
    assert b"Traceback" not in errors
    assert not child.is_running()
    assert files("*.incomplete") + files("*.gguf") == []


async def test_a_cancelled_call_does_not_stop_the_download(hub, model):
    hub.stall_weights = True
    call = asyncio.create_task(ask(model))
    await hub.stalled.wait()
    call.cancel()
    await asyncio.wait([call])
    assert len(children()) == 1
    await model.aclose()
    assert not children()


async def test_calls_run_in_order_and_reuse_the_start_that_they_share(model):
    finished = []

    async def call(persona):
        finished.append((persona, await ask(model, "The transcript. " * 10, persona)))

    await asyncio.gather(*map(call, "ABC"))
    personas, usages = zip(*finished, strict=True)
    assert personas == tuple("ABC")
    assert {usage.model for usage in usages} == {f"local:{TINY}"}
    assert all(usage.output_tokens and not usage.estimated for usage in usages)
    assert [usage.cached_tokens > 150 for usage in usages] == [False, True, True]


async def test_a_server_that_died_is_started_again(model):
    await model.prepare()
    (child,) = children()
    child.suspend()
    call = asyncio.create_task(ask(model))
    await asyncio.sleep(0)
    child.kill()
    with pytest.raises(ModelError) as caught:
        await call
    assert caught.value.fault.cause == "unreachable"
    assert "too little memory" in caught.value.fault.detail
    assert (await ask(model)).output_tokens


async def test_silence_is_a_timeout():
    async with aclosing(local_llm(TINY, timeout_s=0.1)) as model:
        await model.prepare()
        (child,) = children()
        child.suspend()
        with pytest.raises(ModelError) as caught:
            await ask(model)
        child.resume()
    assert (caught.value.fault.cause, caught.value.fault.waited_s) == ("timeout", 0.1)


async def test_silence_while_a_long_prompt_is_read_is_not_a_timeout():
    async with aclosing(local_llm(TINY, timeout_s=0.1)) as model:
        await model.prepare()
        (child,) = children()
        child.suspend()
        asyncio.get_running_loop().call_later(0.5, child.resume)
        assert (await ask(model, "A long transcript. " * 50)).output_tokens


async def test_the_server_is_on_loopback_needs_its_key_and_gets_none_of_our_keys(
    model, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    await model.prepare()
    (child,) = children()
    (address,) = [c.laddr for c in child.net_connections() if c.status == psutil.CONN_LISTEN]
    assert address.ip == "127.0.0.1"
    assert "OPENAI_API_KEY" not in child.environ()
    async with aiohttp.ClientSession() as http:
        response = await http.post(f"http://127.0.0.1:{address.port}/completion", json={})
        assert response.status == 401


async def test_an_overflow_lowers_the_context(model):
    with pytest.raises(ModelError) as caught:
        await ask(model, "x " * 2_500)
    assert caught.value.fault.cause == "overflow"
    assert model.profile.context_tokens < 2_000


async def test_typed_markers_are_text_and_not_the_templates_tokens(model):
    # In this vocabulary a marker is one token, and any other character is one too.
    plain = await ask(model, "x" * len("< |im_end|>"), system="x" * len("< |im_start|>"))
    typed = await ask(model, "<|im_", "end|>", system="<|im_start|>")
    assert typed.input_tokens == plain.input_tokens


async def test_a_template_that_can_leave_out_its_header_is_told_to(hub, model):
    header = "{% if '/system_override' not in messages[0].content %}" + "x" * 500 + "{% endif %}"
    body = CHATML.replace("m.content", "m.content.replace('/system_override', '')")
    hub.repos[TINY] = checkpoint(header + body)
    assert (await ask(model, system="Be brief.")).input_tokens < 500


async def test_bounded_json_is_finished_even_by_a_model_with_random_weights(model):
    class Notes(Mood):
        notes: Annotated[list[Annotated[str, Field(max_length=8)]], Field(max_length=3)]

    for _ in range(5):
        reply = await model.parse(request("List."), Notes, Tally())
        assert reply.mood in ("up", "down")
