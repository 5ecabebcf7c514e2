import os
from pathlib import Path

import pytest

from bcrew_adapters.workspace.sandbox import why_no_sandbox
from builder.rig import FILES, Rig, Script, commit, git
from standins.bcrew import KEY, model_env
from standins.models import ModelServer


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    # Our own plugins would triple the time of each run of the repository's tests.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    folder = tmp_path / "the repo"
    folder.mkdir()
    git(folder, "init", "-qb", "main")
    commit(folder, FILES)
    return folder


@pytest.fixture
async def rig(repo, monkeypatch):
    commit(repo, {"quick_runner.py": Path(__file__).with_name("quick_runner.py").read_text()})
    script = Script()
    async with ModelServer(script, key=KEY) as server:
        for name, value in model_env(server).items():
            monkeypatch.setenv(name, value)
        rig = Rig(repo, script, server)
        async with rig.processes:
            yield rig


@pytest.fixture
def bubblewrap():
    if why := why_no_sandbox():
        pytest.skip(why)
