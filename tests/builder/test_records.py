"""The files of `.bcrew/`. Those in `samples/build-v1` must always open."""

import json
import os
import re
import shutil
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import get_args

import pytest

from bcrew.builder.console import board
from bcrew.builder.knowledge import for_debate
from bcrew_adapters.workspace.layout import Layout
from bcrew_adapters.workspace.records import SessionFile, reading, writing
from bcrew_adapters.workspace.storage import DamagedFile, LockFile, Storage, lock_holder
from bcrew_engine.builder import contracts as c
from bcrew_engine.builder.state import Build, BuildPhase, Status
from bcrew_engine.errors import BadInput, Unavailable
from builder.rig import files_in

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "tests/samples/build-v1"
KINDS = {
    kind.kind: kind
    for kind in (Build, SessionFile, LockFile, *vars(c).values())
    if isinstance(kind, type) and hasattr(kind, "kind")
}


@pytest.fixture
def layout(tmp_path):
    (tmp_path / ".git").mkdir()
    shutil.copytree(SAMPLE, tmp_path / ".bcrew")
    return Layout(tmp_path)


def edit(file, **fields):
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


def test_there_is_a_sample_of_every_kind_of_file_and_each_opens(layout):
    found = set()
    for file in filter(Path.is_file, layout.folder.rglob("*")):
        name = "state" if file.parent.name == "snapshots" else file.stem.lstrip(".")
        assert Storage(layout).load(file, KINDS[name])
        found.add(name)
    assert found == set(KINDS)


def test_an_older_file_is_migrated_by_a_writer_only_and_the_old_copy_is_kept(layout):
    old = "decisions:\n  - Money is in cents.\n"
    layout.knowledge.write_text(old)
    before = files_in(layout.folder)
    assert (
        for_debate(layout.contracts) == "Decisions made in this repository:\n- Money is in cents."
    )
    assert files_in(layout.folder) == before
    with writing(layout, "test", print) as records:
        records.storage.load(layout.knowledge, c.Knowledge)
    assert layout.knowledge.read_text().startswith("_schema: bcrew-knowledge\n_version: 1\n")
    assert (layout.folder / "knowledge.yaml.v0.bak").read_text() == old
    assert "in cents" in for_debate(layout.checkout)


def test_there_is_no_knowledge_outside_a_repository_or_before_any_is_learnt(tmp_path):
    assert for_debate(tmp_path) is None
    (tmp_path / ".git").mkdir()
    assert for_debate(tmp_path) is None


@pytest.mark.parametrize("name", ["state.json", "session.json"])
def test_a_newer_file_is_refused_and_left_alone(layout, name):
    edit(layout.folder / name, _version=2)
    with pytest.raises(BadInput, match="newer"), writing(layout, "test", print) as records:
        records.load()
    assert json.loads((layout.folder / name).read_text())["_version"] == 2


@pytest.mark.parametrize(
    "damage", [b"", b"\xff\0", b"[]", b"[" * 100_000, {"id": "../.."}, {"_schema": "other"}]
)
def test_a_damaged_state_is_replaced_by_the_newest_readable_snapshot(layout, damage):
    with writing(layout, "test", print) as records:
        build = records.load()
        for tokens in range(15):
            records.save(build.model_copy(update={"tokens": tokens}))
    assert len(layout.snapshots()) == 10
    edit(layout.state, **damage) if isinstance(damage, dict) else layout.state.write_bytes(damage)
    layout.snapshots()[-1].write_text("{")
    warnings, before = [], files_in(layout.folder)
    assert reading(layout, warnings.append).load().tokens == 13
    assert (len(warnings), files_in(layout.folder)) == (1, before)
    with writing(layout, "test", print) as records:
        records.load()
    assert json.loads(layout.state.read_text())["tokens"] == 13
    assert (layout.folder / "state.json.damaged.bak").exists()


def test_loading_fails_if_the_state_and_every_snapshot_are_damaged(layout):
    for file in (layout.state, *layout.snapshots()):
        file.write_text("")
    with pytest.raises(DamagedFile, match="all_damaged"):
        reading(layout, print).load()


def test_a_write_that_fails_leaves_the_old_file(layout, monkeypatch):
    def full(_):
        raise OSError

    with writing(layout, "test", print) as records, monkeypatch.context() as patch:
        build = records.load()
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match=r"^$"):
            records.save(build.model_copy(update={"tokens": 1}))
        assert records.load() == build


def test_symbolic_links_and_yaml_aliases_in_the_build_folder_are_refused(layout, tmp_path):
    layout.knowledge.write_text("a: &a [x]\ndecisions: *a")
    with pytest.raises(DamagedFile):
        for_debate(tmp_path)
    layout.contracts.rename(tmp_path / "elsewhere")
    layout.contracts.symlink_to(tmp_path / "elsewhere")
    with pytest.raises(BadInput, match="linked"), writing(layout, "test", print) as records:
        records.write(("R1",), c.Exploration(summary="x"))


def test_the_lock_keeps_out_a_second_writer_until_it_is_stale(layout):
    with writing(layout, "first", print) as first:
        claim = lock_holder(layout)
        assert claim.expires - datetime.now(UTC) <= timedelta(seconds=5)
        with pytest.raises(Unavailable, match="first"), writing(layout, "second", print):
            pass
        assert claim.model_copy(update={"pid": 2**22 + 1}).stale
        edit(layout.lock, token="asleep", expires=datetime.now(UTC).isoformat())
        with writing(layout, "second", print), pytest.raises(Unavailable, match="lock_lost"):
            first.save(first.load())
    assert not layout.lock.exists()


def test_a_tall_board_expands_only_the_current_task_and_ignores_markup(layout):
    build = reading(layout, print).load()
    plan = build.plan.model_copy(update={"title": "[red]\x1b[2Jhi"})
    build = build.model_copy(update={"commits": {}, "plan": plan, "phase": "tests"})
    short = board(build, height=12).plain
    assert ("T1-S1" in short, "T2-S1" in short, "T2-S1" in board(build).plain) == (
        True,
        False,
        True,
    )
    assert short.startswith("R1 [red]hi")


def test_the_build_messages_in_the_code_and_the_locale_file_are_the_same():
    folders = ("engine/bcrew_engine/builder", "adapters/bcrew_adapters/workspace", "bot/bcrew")
    source = "".join(it.read_text() for folder in folders for it in (ROOT / folder).rglob("*.py"))
    used = set(re.findall(r"""["']build\.(\w+)["']""", source))
    used |= {*get_args(Status), *(f"phase_{it}" for it in get_args(BuildPhase))}
    used |= {"stage_test", "stage_impl", "stage_verify"}
    assert used == set(tomllib.loads((ROOT / "bot/bcrew/locales/en/build.toml").read_text()))
