"""What every test shares: its own home, no real keys or hosts, and switches for real ones."""

import compileall
import gc
import os
import shutil
import sys

import psutil
import pytest
from hypothesis import settings

from bcrew.i18n import set_language

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

IN_CI = bool(os.environ.get("CI"))
REAL_MODEL = IN_CI or bool(os.environ.get("BCREW_TEST_LOCAL"))
OURS = ("BCREW_", "OPENAI_", "ANTHROPIC_", "GEMINI_", "OLLAMA_", "SLACK_", "DISCORD_", "REDIS_")
CLOUDS = ("AZURE_", "AWS_", "GOOGLE_", "CLOUD_ML_")


def pytest_configure():
    """Cache bytecode even if PYTHONDONTWRITEBYTECODE is set, as it is in many containers.

    The tests start hundreds of processes, and each would compile every library that it imports.
    """
    if sys.dont_write_bytecode:
        sys.dont_write_bytecode = False
        for module in list(sys.modules.values()):
            compileall.compile_file(vars(module).get("__file__") or "", quiet=2)


def pytest_xdist_auto_num_workers(config):
    """Run a single file serially. Otherwise use two workers a core, since many tests only wait."""
    if len(config.args) == 1 and ".py" in config.args[0]:
        return 0
    return min(2 * len(psutil.Process().cpu_affinity()) if psutil.LINUX else 4, 8)


def pytest_collection_finish():
    """Spare the garbage collector from scanning every imported library again and again."""
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_model") and not REAL_MODEL:
        pytest.skip("set BCREW_TEST_LOCAL=1 to download and run the smallest model")
    if item.get_closest_marker("real_redis") and not shutil.which("redis-server"):
        (pytest.fail if IN_CI else pytest.skip)("redis-server is not installed")


async def no_such_host(host):
    raise OSError(f"Tests look up no host, so not {host}.")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(OURS + CLOUDS):
            monkeypatch.delenv(name)
    monkeypatch.setenv("BCREW_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("BCREW_LINKS", "false")
    # Settings that a test builds itself do not see that variable.
    monkeypatch.setattr("bcrew_adapters.sources.fetch.look_up", no_such_host)
    set_language(None)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"
