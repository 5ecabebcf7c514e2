"""A small repository, a scripted model, and helpers that run `bcrew build` with them."""

import json
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from contextlib import AsyncExitStack, chdir

import psutil
import yaml

from bcrew_engine.builder import assignments
from standins.bcrew import running
from standins.debates import until

REQUEST = "Add sub and shout"
PYTEST = f"{shlex.quote(sys.executable)} -m pytest -q"
QUICK = f"{shlex.quote(sys.executable)} -S quick_runner.py"
CALC = "def add(a, b):\n    return a + b\n"
SUB = CALC + "\n\ndef sub(a, b):\n    return a - b\n"
TEST_CALC = "import calc\n\n\ndef test_add():\n    assert calc.add(1, 2) == 3\n"
TEST_SUB = "import calc\n\n\ndef test_sub():\n    assert calc.sub(5, 3) == 2\n"
SHOUT = "def shout(text):\n    return text.upper()\n"
TEST_SHOUT = "from words import shout\n\n\ndef test_shout():\n    assert shout('a') == 'A'\n"
FILES = {"calc.py": CALC, "tests/test_calc.py": TEST_CALC, ".gitignore": "*.log\n"}
PATHS = ["calc.py", "words.py", "tests/"]


def git(folder, *arguments):
    who = ("-c", "user.name=Mina", "-c", "user.email=mina@example.com")
    done = subprocess.run(["git", *who, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "add", "--force", "--all")
    git(folder, "commit", "-qm", "Add files")


def action(tool, path="", text="", **more):
    return {"tool": tool, "path": path, "text": text, **more}


def writes(files, **answer):
    actions = [action("write", path, text) for path, text in files.items()]
    return {"actions": actions, "done": True, **answer}


def qa(files, amended=None):
    names = re.findall(r"def (test_\w+)", "".join(files.values())) or ["a test"]
    amendments = [{"test": test, "reason": reason} for test, reason in (amended or {}).items()]
    return writes(
        files, tests=[{"test": it, "checks": "it"} for it in names], amendments=amendments
    )


def plan(*titles, paths=PATHS, **fields):
    """`fields` are those of each subtask."""
    subtasks = ({"title": title, "done_when": "Ok", **fields} for title in titles)
    tasks = [{"title": f"The task to {it['title'].lower()}", "subtasks": [it]} for it in subtasks]
    return {"title": "Two helpers", "assumptions": ["Integers do"], "tasks": tasks, "paths": paths}


def read_plan(reply, first_task=1):
    assignment = assignments.plan({}, first_task)
    return assignment.read(assignment.schema.model_validate(reply))


def design(*files, **invariants):
    rules = [{"rule": rule, "command": command} for rule, command in invariants.items()]
    return {
        "approach": "Plain functions.",
        "interfaces": ["f(x)"],
        "files": files,
        "invariants": rules,
    }


def verdict(holds):
    return {f"i{n}": {"evidence": "I read the diff.", "holds": holds} for n in (1, 2)}


def part(request, tag):
    found = re.search(rf"<{tag}>\n(.*?)\n</{tag}>", request.text, re.DOTALL)
    return found[1] if found else ""


def role_of(request):
    return "reviewer" if part(request, "invariants") else request.system.split()[1].lower()


class Script:
    """A model that does each role's work honestly, once the replies in `next[role]` are used up."""

    def __init__(self):
        self.next = defaultdict(list)
        self.asked = defaultdict(list)
        self.order = []
        self.titles = ["Add sub"]
        self.invariants = {}

    async def __call__(self, request):
        role = role_of(request)
        self.asked[role].append(request)
        self.order.append(role)
        answer = self.next[role].pop(0) if self.next[role] else None
        answer = await answer(request) if callable(answer) else answer
        answer = self._honest(role, request) if answer is None else answer
        return json.dumps(answer) if isinstance(answer, dict) else answer

    def _honest(self, role, request):
        second = "shout" in part(request, "current_subtask") + part(request, "current_task")
        return {
            "explorer": {"summary": "A calculator.", "conventions": ["Flat modules"]},
            "planner": plan(*self.titles),
            "architect": design("words.py" if second else "calc.py", **self.invariants),
            "qa": qa(
                {"tests/test_words.py": TEST_SHOUT} if second else {"tests/test_sub.py": TEST_SUB}
            ),
            "implementer": writes({"words.py": SHOUT} if second else {"calc.py": SUB}),
            "reviewer": verdict(True),
            "archivist": {
                "decisions": ["Helpers like sub stay pure."],
                "pitfalls": ["Mind signs."],
            },
        }[role]


class Rig:
    def __init__(self, repo, script, server):
        self.repo = repo
        self.script = script
        self.server = server
        self.folder = repo / ".bcrew"
        self.processes = AsyncExitStack()

    async def start(self, *arguments, typed="", cwd=None):
        """If `typed` is None, standard input stays open and silent."""
        with chdir(cwd or self.repo):
            process = await self.processes.enter_async_context(running(*arguments))
        if typed is not None:
            process.child.stdin.write(typed.encode())
            process.child.stdin.close()
        return process

    async def bcrew(self, *arguments, **options):
        return await finished(await self.start(*arguments, **options))

    async def begin(self, *options, test=QUICK, typed=None, request=REQUEST):
        agreed = ["--yes"] if typed is None else []
        arguments = ("build", "run", request, "--test-command", test, *agreed, *options)
        return await self.start(*arguments, typed=typed or "")

    async def build(self, *options, **more):
        return await finished(await self.begin(*options, **more))

    async def status(self):
        return json.loads((await self.bcrew("build", "status", "--json")).out)

    @property
    def state(self):
        file = self.folder / "state.json"
        return json.loads(file.read_text()) if file.exists() else {}

    @property
    def worktree(self):
        listed = re.findall("worktree (.*)", git(self.repo, "worktree", "list", "--porcelain"))
        return self.repo / listed[1] if len(listed) > 1 else None

    def contract(self, name):
        return yaml.safe_load((self.folder / "contracts" / f"{name}.yaml").read_text())

    def failures(self, place="R1/T1/T1-S1"):
        return [attempt["why"] for attempt in self.contract(f"{place}/setbacks")["setbacks"]]

    def subjects(self):
        return git(self.repo, "log", "--format=%s", f"main..{self.state['branch']}").splitlines()

    def on_branch(self, path):
        return git(self.repo, "show", f"{self.state['branch']}:{path}") + "\n"

    def sent(self):
        return "\n".join(request.text for request in self.server.requests)


async def finished(process):
    await process.finish()
    return process


async def wait_until(process, condition):
    """Fails at once if the process ends first."""
    await until(lambda: condition() or process.child.returncode is not None, 60)
    assert condition(), process.err


def files_in(folder):
    """Each file's modification time, to show that nothing wrote to it."""
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
