"""What must stay true of the Dockerfile and the compose file. No image is built here."""

import re
import tomllib
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
COMPOSE = yaml.safe_load((ROOT / "compose.yaml").read_text())
BOT, REDIS = COMPOSE["services"]["bot"], COMPOSE["services"]["redis"]


def steps(instruction):
    return re.findall(rf"^{instruction} (.*)", DOCKERFILE, re.MULTILINE)


def test_the_last_of_two_stages_runs_pinned_packages_as_the_owner_of_the_volume():
    build, final = steps("FROM")
    assert build == f"{final} AS build", "a virtual environment needs the Python that made it"
    assert "--constraint constraints.txt" in DOCKERFILE
    [user], [volume] = steps("USER"), steps("VOLUME")
    uid = int(user.partition(":")[0])
    assert uid > 0
    assert f"useradd --uid {uid} " in DOCKERFILE
    assert f"BCREW_HOME={volume} " in DOCKERFILE
    assert steps("ENTRYPOINT") == ['["bcrew"]'], "a shell would keep SIGTERM from the bot"


def test_the_build_sees_the_package_and_nothing_else():
    rules = re.findall(r"^[^#\n].*", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    config = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = config["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {"pyproject.toml", "constraints.txt", config["project"]["readme"]}
    needed |= {*config["project"]["license-files"], *(Path(it).parts[0] for it in packages)}
    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule[0] == "!"} == needed


def test_redis_is_private_and_persistent():
    options = dict(zip(REDIS["command"][1::2], REDIS["command"][2::2], strict=True))
    assert "ports" not in REDIS
    assert [COMPOSE["networks"][name] for name in REDIS["networks"]] == [{"internal": True}]
    assert options["--requirepass"].startswith("${REDIS_PASSWORD:?")
    assert BOT["environment"]["REDIS_URL"] == f"redis://:{options['--requirepass']}@redis:6379/0"
    assert (options["--appendonly"], options["--maxmemory-policy"]) == ("yes", "noeviction")
    assert REDIS["volumes"] == ["redis:/data"]


def test_the_bot_publishes_only_on_loopback_and_has_time_to_hand_over():
    [port] = BOT["ports"]
    assert port.startswith("127.0.0.1:")
    assert port.endswith(f":{BOT['environment']['BCREW_HEALTH_PORT']}")
    assert int(BOT["stop_grace_period"].removesuffix("s")) > 10


def test_the_example_env_file_overrides_nothing_that_the_image_sets():
    example = re.findall(r"^(\w+)=", (ROOT / ".env.example").read_text(), re.MULTILINE)
    in_image = re.findall(r"(\w+)=", " ".join(steps("ENV")))
    assert "BCREW_HEALTH_HOST" in in_image
    assert set(example).isdisjoint(in_image)
