"""Which model a name means on which machine."""

import subprocess
import sys
from pathlib import Path

import pytest

from bcrew_adapters.llm.local.catalog import (
    LARGE,
    MEDIUM,
    SMALL,
    Repo,
    candidates,
    choose_gguf,
    locate,
)
from bcrew_adapters.llm.local.llm import LocalLLM
from bcrew_adapters.llm.local.machine import Machine, within_cgroups
from bcrew_engine.llm import Profile

GIB = 2**30


@pytest.mark.parametrize(("gib", "expected"), [(3.8, [SMALL]), (4, [LARGE, MEDIUM, SMALL])])
def test_auto_means_the_models_that_fit_in_memory_best_first(gib, expected):
    assert candidates("auto", gib * GIB) == expected


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000", "memory.max": GIB}, Machine(2, GIB)),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, Machine(16, 64 * GIB)),
        ("0::/pod/app", {"pod/cpu.max": "50000 100000"}, Machine(1, 64 * GIB)),
        (
            "4:cpu,cpuacct:/docker/1\n3:memory:/docker/1",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": 300000,
                "cpu,cpuacct/cpu.cfs_period_us": 100000,
                "memory/memory.limit_in_bytes": 2 * GIB,
            },
            Machine(3, 2 * GIB),
        ),
        (
            "4:cpu:/",
            {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000},
            Machine(16, 64 * GIB),
        ),
    ],
)
def test_a_container_gets_only_the_cores_and_memory_of_its_cgroup(
    tmp_path, groups, files, expected
):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert within_cgroups(Machine(16, 64 * GIB), tmp_path) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("acme/chat", Repo("acme/chat")),
        ("acme/chat:Q4_K_M", Repo("acme/chat", "Q4_K_M")),
        ("acme/chat/small/q4.gguf", Repo("acme/chat", "small/q4.gguf")),
        ("chat.gguf", Path("chat.gguf")),
        ("elsewhere/chat.gguf", Path("elsewhere/chat.gguf")),
        ("models/new/chat.gguf", Path("models/new/chat.gguf")),
        ("/opt/my models/chat.gguf", Path("/opt/my models/chat.gguf")),
        ("~/chat.gguf", Path.home() / "chat.gguf"),
    ],
)
def test_a_name_is_a_repo_or_a_path(name, expected):
    Path("models").mkdir()
    assert locate(name) == expected


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [("", "m-Q4_K_M.gguf"), ("q8_0", "m-Q8_0.gguf"), ("m-f16.gguf", "m-f16.gguf"), ("q2", None)],
)
def test_one_file_is_chosen_from_a_repo(wanted, expected):
    parts = ["a-mmproj-Q4_K_M.gguf", "a-Q4_K_M-00001-of-00002.gguf", "README.md"]
    assert choose_gguf([*parts, "m-f16.gguf", "m-Q8_0.gguf", "m-Q4_K_M.gguf"], wanted) == expected


@pytest.mark.parametrize(
    ("context_tokens", "compact", "expected"),
    [(None, None, (2_000, True)), (None, False, (4_000, False)), (10, True, (400, True))],
)
def test_the_name_and_profile_are_known_before_loading(context_tokens, compact, expected):
    llm = LocalLLM("acme/chat", context_tokens=context_tokens, timeout_s=None, compact=compact)
    assert llm.name == "local:acme/chat"
    assert llm.profile == Profile(*expected, parallel=False)


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [("llm", {"huggingface_hub"}), ("host", {"filelock", "httpx2", "pydantic"})],
)
def test_importing_loads_no_slow_library(module, unwanted):
    code = f"import sys, bcrew_adapters.llm.local.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "gguf", "xllamacpp", "openai", *unwanted} & set(loaded)
