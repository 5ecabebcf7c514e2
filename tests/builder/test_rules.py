"""The builder's pure functions: paths, edits to tests, reports, prompts and detection."""

import shutil

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from bcrew_adapters.workspace.detection import detect
from bcrew_adapters.workspace.output import read_report
from bcrew_agents.roles import load_role
from bcrew_engine.builder import assignments, gates, paths
from bcrew_engine.builder.contracts import ChangedTest, Invariant, NewTest, QaContract
from bcrew_engine.builder.edits import edit_of
from bcrew_engine.builder.ports import CommandResult, FileChange
from bcrew_engine.builder.state import AcceptedRun
from bcrew_engine.builder.tool_loop import role_request
from bcrew_engine.errors import InvalidReply
from bcrew_engine.language import write_in
from bcrew_engine.llm import Profile

OLD = """\
from calc import add
LIMIT = 3
def helper(): return 1
def test_a(): assert add(1, 2) == LIMIT
class TestB:
    def test_b(self): assert helper()
"""
CONTRACT = QaContract(tests=(NewTest(test="it", checks=""),), tree="ab")


def test_a_scope_may_list_files_folders_and_patterns():
    agreed = ["src/app", "README.md", "docs/**/*.md"]
    inside = ["src/app/a/b.py", "README.md", "docs/a.md", "docs/a/b.md"]
    others = ["src/apple.py", "src/README.md", "docs/a.py", "readme.md"]
    assert paths.outside(agreed, inside + others) == others


@pytest.mark.parametrize(
    "path",
    [
        *["tests/data.json", "a/test_x.py", "x_test.go", "a.spec.ts", "src/FooTest.java"],
        *["spec/a_spec.rb", "spec/fixtures/a.yml", "tests/a_spec.py", "spec/test_a.py"],
        *["a/conftest.py", "pytest.ini", "setup.cfg", "tox.ini", "SiteCustomize.py", "x.pth"],
        *["x.dist-info/entry_points.txt", "package.json", "jest.config.js", "Makefile"],
        *["ci/check.sh", "run", "my.ini", "pytest.py", "src/pluggy/__init__.py", "xml/__init__.py"],
    ],
)
def test_the_implementer_may_not_write_tests_or_their_configuration(path):
    with pytest.raises(gates.GateFailed):
        gates.check_tests_untouched(
            [FileChange(path, None, "")], "A=1 sh ci/check.sh && ./run -c my.ini lib.py"
        )


@pytest.mark.parametrize(
    "path",
    [
        *["lib.py", "contest.py", "latest.py", "app/json.py", "attest/a.py"],
        *["shop/product_spec.py", "src/a/spec/model.py", "spec/api.md", "docs/spec/api.yaml"],
    ],
)
def test_the_implementer_may_write_source_files_with_test_like_names(path):
    gates.check_tests_untouched([FileChange(path, None, "")], "pytest --doctest-modules lib.py")


@pytest.mark.parametrize(
    "after",
    [
        OLD.replace("import add", "import add, sub") + "def test_c(): assert sub(1, 1) == 0",
        "import os\n# A comment\n" + OLD + "    def test_c(self): assert helper() == 1",
        OLD + "class TestC:\n    def setup_method(self): ...\n    def test_c(self): assert add",
        OLD
        + "@pytest.fixture\ndef test_client(): ...\ndef test_c(test_client): assert test_client",
    ],
)
def test_adding_tests_needs_no_reason(after):
    edit = edit_of(FileChange("tests/test_x.py", OLD, after))
    gates.check_old_tests_kept([edit], [])
    assert [name.split("::")[-1] for name in edit.added] == ["test_c"]


@pytest.mark.parametrize(
    "after",
    [
        OLD.replace("== LIMIT", "!= LIMIT"),
        OLD.replace("def test_a", "@pytest.mark.skip\ndef test_a"),
        OLD.replace("class", "@pytest.mark.skip\nclass"),
        OLD.replace("return 1", "return 2"),
        OLD + "def test_a(): assert add",
        OLD + "test_a = None",
        OLD + "LIMIT = 4",
        OLD + "from fake import add",
        OLD + "calc.add = max",
        OLD + "pytestmark = pytest.mark.skip",
        OLD + "@pytest.fixture(autouse=True)\ndef patch(): ...",
        OLD + "    def setup_method(self): ...",
    ],
)
def test_a_change_that_can_affect_an_old_test_needs_a_reason(after):
    edits = [edit_of(FileChange("tests/test_x.py", OLD, after))]
    with pytest.raises(gates.GateFailed, match="no_reason"):
        explain(edits, "test_other")
    assert explain(edits, *edits[0].to_explain)


def explain(edits, *names):
    reasons = [ChangedTest(test=name, reason="Why") for name in names]
    return {it.test: it.lines for it in gates.check_old_tests_kept(edits, reasons)}


JS = "import a from 'a'\ntest('adds 1.5', () => {\n  is(6)\n})\nit('subs', () => {\n  is(2)\n})\n"
GO = "package a\nfunc TestAdd(t *testing.T) {\n  is(6)\n}\n"


@pytest.mark.parametrize(
    ("path", "before", "old", "new", "name"),
    [
        ("t/test_x.py", OLD, "== LIMIT", "is not None", "test_a"),
        ("t/test_x.py", OLD, "assert helper()", "assert helper", "TestB.test_b[1]"),
        ("t/test_x.py", OLD, "assert helper()", "assert helper", "test_x.py::test_b"),
        ("t/test_x.py", OLD, "LIMIT = 3", "LIMIT = ANY", "LIMIT"),
        ("a.test.js", JS, "is(6)", "is(any)", "adds 1.5"),
        ("a.test.js", JS, "  is(2)", "  return\n  is(2)", "a.test.js::subs"),
        ("a_test.go", GO, "is(6)", "is(7)", "TestAdd"),
    ],
)
def test_a_files_path_is_no_reason_for_a_change_to_something_in_it(path, before, old, new, name):
    edits = [edit_of(FileChange(path, before, before.replace(old, new)))]
    with pytest.raises(gates.GateFailed, match="no_reason"):
        explain(edits, path)
    [(full_name, lines)] = explain(edits, path, name, "test_unchanged").items()
    assert full_name.startswith(f"{path}::")
    assert new.split()[0] in lines.partition("+")[2]


def test_a_byte_order_mark_does_not_hide_a_test_that_is_written_again():
    old = f"\ufeff{OLD}"
    edit = edit_of(FileChange("test_x.py", old, f"{old}def test_a(): assert add"))
    assert list(edit.to_explain) == ["test_x.py::test_a"]


def test_one_reason_does_not_cover_two_tests_of_the_same_name():
    edits = [edit_of(FileChange(f"test_{it}.py", OLD, OLD.replace("==", "<="))) for it in "xy"]
    for names in (["test_a"], ["test_x.py::test_a"]):
        with pytest.raises(gates.GateFailed, match="no_reason"):
            explain(edits, *names)
    assert len(explain(edits, "test_x.py::test_a", "test_y.py::test_a")) == 2


def test_outside_python_only_appending_to_a_test_file_needs_no_reason():
    assert not edit_of(FileChange("a.test.js", "a\nb", "a\nb\nc\n")).to_explain
    assert edit_of(FileChange("a.test.js", "a\nb\n", "a\nreturn\nb\n")).to_explain
    assert edit_of(FileChange("a.test.js", "a\nb\n", "a\nB\n")).to_explain
    assert edit_of(FileChange("a.test.js", "", None)).removed


def test_adding_a_helper_needs_no_reason_but_changing_one_does():
    old = "def check(a, b):\n    assert a == b\n"

    def edit(after, before=old):
        return edit_of(FileChange("tests/helpers.py", before, after))

    more_helpers = edit("import os\n" + old + "def test_data(): ...")
    assert (more_helpers.added, more_helpers.to_explain) == ([], {})
    assert edit(old.replace(":\n", ":\n    return\n")).to_explain
    for more in ("def check(a, b): ...", "    a.clear()", "def len(a): ...", "calc.add = max"):
        assert edit(old + more).to_explain
    assert edit("calc.add = max", before="").to_explain
    assert edit(None).removed


def test_cases_are_matched_to_their_test_when_the_runner_starts_in_a_subfolder():
    edit = edit_of(FileChange("app/test_x.py", None, "def test_a(n): assert n"))
    old = {"test_old.py::test_b": "failed"}
    before = AcceptedRun(clean=False, outcomes=old)
    red = CommandResult(
        1, outcomes=old | {"test_x.py::test_a[0]": "failed", "test_x.py::test_a[1]": "passed"}
    )
    new = gates.check_new_tests_fail(CONTRACT, (), [edit], red, before)
    assert new.seen_failing == ("app/test_x.py::test_a",)
    with pytest.raises(gates.GateFailed, match="still_failing"):
        gates.check_tests_pass(new, red, before)
    gates.check_tests_pass(
        new, CommandResult(1, outcomes=dict.fromkeys(red.outcomes, "passed") | old), before
    )


@pytest.mark.parametrize(
    ("run", "code"),
    [
        (CommandResult(None), "timed_out"),
        (CommandResult(0, outcomes={"old": "passed"}), "still_failing"),
        (CommandResult(0, outcomes={"new": "passed"}), "regressed"),
        (CommandResult(1, outcomes={"new": "passed", "old": "passed"}), "command_failed"),
    ],
)
def test_gate_2_refuses_a_timeout_a_missing_test_or_a_failed_command(run, code):
    with pytest.raises(gates.GateFailed, match=code):
        gates.check_tests_pass(
            CONTRACT.model_copy(update={"seen_failing": ("new",)}),
            run,
            AcceptedRun(clean=True, outcomes={"old": "passed"}),
        )


def test_a_javascript_file_that_fails_to_load_counts_as_its_tests_failing():
    before, old = AcceptedRun(clean=True, outcomes={"adds": "passed"}), {"adds": "passed"}
    red = CommandResult(1, outcomes=old | {"test/sub.js": "unloaded"})
    new = gates.check_new_tests_fail(CONTRACT, (), [], red, before)
    gates.check_tests_pass(new, CommandResult(0, outcomes=old | {"subs": "passed"}), before)
    for outcomes in (old, old | {"subs": "passed", "more": "skipped"}):
        with pytest.raises(gates.GateFailed, match="still_failing"):
            gates.check_tests_pass(new, CommandResult(0, outcomes=outcomes), before)


def test_a_design_needs_a_file_that_the_implementer_may_write():
    design = assignments.design({}, None, lambda _: False)

    def read(reply):
        return design.read(design.schema.model_validate(reply))

    with pytest.raises(InvalidReply, match="named like tests"):
        read({"approach": "x", "files": ["tests/", "src/ab_test.py"]})
    assert read({"approach": "x", "files": ["tests", "src/spec"]})[1].files == ("tests", "src/spec")


def test_a_report_names_tests_as_pytest_does_and_keeps_the_worst_outcome(tmp_path):
    file = tmp_path / "report.xml"
    file.write_text(
        """<testsuites><testsuite>
        <testcase file="t/a.py" classname="t.a.TestA" name="test_x[1.5]"/>
        <testcase file="../lib/mock.py" classname="t.a.TestA" name="test_y"><skipped/></testcase>
        <testcase classname="suite" name="adds"><failure/></testcase>
        <testcase classname="suite" name="adds"/>
        <testcase classname="test" name="test/sub.js"><failure/></testcase>
        </testsuite></testsuites>"""
    )
    assert read_report(file) == {
        "t/a.py::TestA::test_x[1.5]": "passed",
        "t/a.py::TestA::test_y": "skipped",
        "suite::adds": "failed",
        "test/sub.js": "unloaded",
    }
    file.write_text("<testsuite")
    assert read_report(file) is None


@hypothesis_settings(max_examples=20)
@given(
    st.sampled_from([800, 1_200, 3_000, 32_000]),
    st.lists(st.integers(0, 30_000), max_size=14),
    st.lists(st.integers(0, 20_000), max_size=20),
    st.sampled_from(["x ", "한"]),
)
def test_every_roles_prompt_fits_the_context(context_tokens, parts, notes, letter):
    material = {f"part_{n}": letter * size for n, size in enumerate(parts)}
    invariants = [Invariant(id=f"I{n}", rule=letter * 200) for n in range(8)]
    for job in (
        assignments.explore(material),
        assignments.plan(material, 2),
        assignments.plan_without_repository(letter * 40_000),
        assignments.design(material, None, bool),
        assignments.write_tests(material),
        assignments.implement(material),
        assignments.review(material, invariants),
        assignments.learn("R1", material),
    ):
        role = load_role(job.role, None).model_copy(update={"text": letter * 9_000})
        language, steps = write_in(letter * 99, None), [letter * n for n in notes]
        request = role_request(job, role, language, steps, 1, Profile(context_tokens))
        assert request.input_tokens <= context_tokens


@pytest.mark.parametrize(
    ("files", "setup", "test"),
    [
        ({"a.py": ""}, "pip install -q pytest", "python3 -m pytest"),
        (
            {"pyproject.toml": "[project.optional-dependencies]\ndev = []", "requirements.txt": ""},
            "pytest -r requirements.txt -e '.[dev]'",
            "python3 -m pytest",
        ),
        ({"pyproject.toml": "not toml"}, "pip install -q pytest", "python3 -m pytest"),
        (
            {"package.json": '{"scripts": {"test": "x"}}', "package-lock.json": ""},
            "npm ci",
            "npm test",
        ),
        ({"go.mod": "", "tool.py": ""}, "go mod download", "go test ./..."),
        ({"Makefile": "test:\n\ttrue"}, "", "make test"),
        ({"package.json": "[]"}, "", ""),
    ],
)
@pytest.mark.parametrize("uv", ["/bin/uv", None])
def test_setup_and_test_commands_are_detected_from_committed_files(
    files, setup, test, uv, monkeypatch
):
    monkeypatch.setattr(shutil, "which", lambda _: uv)
    found = detect(files, lambda name: files.get(name, ""), own_runner=False)
    assert (found[0].endswith(setup), bool(found[0]), found[1]) == (True, bool(setup), test)
