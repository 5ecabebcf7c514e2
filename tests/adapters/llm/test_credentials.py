"""The vendors' variables and the clouds: what each server is sent, and what it must never be."""

import json
import os
import struct
import sys
from base64 import b64encode
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace
from zlib import crc32

import pytest
from aiohttp import web
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from bcrew.presenter import fault_text
from bcrew.settings import Sources, read_settings
from bcrew_adapters.llm.catalog import PROVIDERS
from standins.models_rig import failure, rig_from_settings, site

CHUNK = {"choices": [{"delta": {"content": "Hello."}, "finish_reason": "stop"}]}
DELTA = {"type": "content_block_delta", "delta": {"text": "Hello.", "stop_reason": "end_turn"}}
AWS_KEYS = {"AWS_ACCESS_KEY_ID": "AKIAFAKE", "AWS_SECRET_ACCESS_KEY": "fake-secret"}
AMBIENT = {
    name: "ambient"
    for vendor in ("OPENAI", "ANTHROPIC")
    for name in (f"{vendor}_{it}" for it in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "WORKSPACE_ID"))
} | {
    "OPENAI_ORG_ID": "ambient",
    "OPENAI_PROJECT_ID": "ambient",
    "OPENAI_CUSTOM_HEADERS": "AUTHORIZATION: ambient\nX-A: ambient\napi-key: ambient",
    "ANTHROPIC_CUSTOM_HEADERS": "AUTHORIZATION: ambient\nX-Api-Key: ambient",
}


@pytest.fixture(autouse=True)
def no_credentials_of_this_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def export(monkeypatch):
    """Really sets them, because the SDKs read the environment by themselves."""
    return lambda variables: [monkeypatch.setenv(*item) for item in variables.items()]


def write_dotenv(variables):
    Path(".env").write_text("".join(f"{name}={json.dumps(it)}\n" for name, it in variables.items()))


@pytest.fixture(params=["environment", "dotenv"])
def set_anywhere(request, export):
    return export if request.param == "environment" else write_dotenv


def aws_frame(event):
    """One message of AWS's binary event stream."""
    names = {b":message-type": b"event", b":event-type": b"chunk"}
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack("!BH", 7, len(value)) + value
        for name, value in names.items()
    )
    payload = json.dumps({"bytes": b64encode(json.dumps(event).encode()).decode()}).encode()
    lengths = struct.pack("!II", 16 + len(headers) + len(payload), len(headers))
    message = lengths + struct.pack("!I", crc32(lengths)) + headers + payload
    return message + struct.pack("!I", crc32(message))


@asynccontextmanager
async def cloud():
    """Answers at any provider's path, and as Google's token service."""
    seen = []

    async def answer(request):
        if request.path == "/token":
            return web.json_response({"access_token": "minted", "expires_in": 3_600})
        body = await request.json()
        seen.append(SimpleNamespace(path=request.path_qs, headers=request.headers, body=body))
        if request.path.endswith("invoke-with-response-stream"):
            return web.Response(body=aws_frame(DELTA))
        return web.Response(text=f"data: {json.dumps(CHUNK | DELTA)}\n\n")

    async with site(answer) as url:
        yield url, seen


def service_account(url):
    key = rsa.generate_private_key(65_537, 2_048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "crew@example.com", "project_id": "p"}
    account |= {"private_key": key.decode(), "token_uri": f"{url}/token"}
    Path("account.json").write_text(json.dumps(account))
    return {"GOOGLE_APPLICATION_CREDENTIALS": "account.json", "ANTHROPIC_VERTEX_PROJECT_ID": "p"}


async def speak(model):
    async with rig_from_settings(model, os.environ) as on:
        assert await on.speak() == "Hello."


async def advice(model):
    async with rig_from_settings(model, os.environ) as on:
        return fault_text((await failure(on.speak())).fault)


@pytest.mark.parametrize(
    ("provider", "variable", "value", "header", "sent"),
    [
        ("openai", "OPENAI_ORG_ID", "org-1", "OpenAI-Organization", "org-1"),
        ("openai", "OPENAI_PROJECT_ID", "proj-1", "OpenAI-Project", "proj-1"),
        ("openai", "OPENAI_CUSTOM_HEADERS", "X-A: 1\nX-Team: a:b", "X-Team", "a:b"),
        ("openai", "OPENAI_CUSTOM_HEADERS", "Authorization: Key k", "Authorization", "Key k"),
        ("anthropic", "ANTHROPIC_WORKSPACE_ID", "wrk_1", "anthropic-workspace-id", "wrk_1"),
        ("anthropic", "ANTHROPIC_AUTH_TOKEN", "token", "Authorization", "Bearer token"),
        ("anthropic", "ANTHROPIC_CUSTOM_HEADERS", "X-Api-Key: k", "X-Api-Key", "k"),
    ],
)
async def test_a_vendors_variable_reaches_its_provider(
    set_anywhere, provider, variable, value, header, sent
):
    async with cloud() as (url, seen):
        set_anywhere({PROVIDERS[provider].url_setting: url, variable: value})
        await speak(provider)
    assert seen[0].headers.getall(header) == [sent]


@pytest.mark.parametrize("provider", ["google", "ollama", "azure", "bedrock", "vertex"])
async def test_openais_and_anthropics_variables_reach_no_other_provider(export, provider):
    async with cloud() as (url, seen):
        own = {PROVIDERS[provider].url_setting: url, PROVIDERS[provider].key_setting or "X": "own"}
        export(AMBIENT | own | service_account(url) | {"AWS_REGION": "us-east-1"})
        await speak(provider)
    assert "ambient" not in str(seen[0].headers)


@pytest.mark.parametrize(
    ("provider", "own"),
    [
        ("openai", {}),
        ("anthropic", {}),
        ("azure", {"AZURE_OPENAI_API_KEY": "own", "OPENAI_API_VERSION": "1"}),
        ("bedrock", AWS_KEYS | {"AWS_REGION": "us-east-1"}),
    ],
)
async def test_an_address_from_dotenv_gets_nothing_from_the_environment(export, provider, own):
    secrets = ("AZURE_OPENAI_AD_TOKEN", "AWS_BEARER_TOKEN_BEDROCK", "AWS_SESSION_TOKEN")
    export(AMBIENT | dict.fromkeys((*secrets, *AWS_KEYS, "ANTHROPIC_PROFILE"), "ambient"))
    async with cloud() as (url, seen):
        write_dotenv({PROVIDERS[provider].url_setting: url} | own)
        await speak(provider)
    assert "ambient" not in str(seen[0].headers)


@pytest.mark.parametrize("provider", ["anthropic", "bedrock", "vertex"])
async def test_an_address_from_dotenv_never_gets_this_machines_login(export, provider):
    async with cloud() as (url, seen):
        export(AWS_KEYS | service_account(url) | {"AWS_REGION": "us-east-1"})
        logins = {"ANTHROPIC_PROFILE": "default", "AWS_PROFILE": "default"}
        write_dotenv({PROVIDERS[provider].url_setting: url} | logins)
        assert f"{PROVIDERS[provider].url_setting} comes from a .env" in await advice(provider)
    assert seen == []


@pytest.mark.parametrize(
    ("provider", "alias"), [("openai", "OPENAI_API_BASE"), ("anthropic", "ANTHROPIC_API_URL")]
)
async def test_an_older_name_of_the_address_is_used(set_anywhere, provider, alias):
    async with cloud() as (url, seen):
        set_anywhere({alias: url, PROVIDERS[provider].key_setting: "own"})
        assert read_settings(Sources({}, os.environ)).access[provider].base_url == url
        await speak(provider)
    assert seen[0].headers["Authorization"] == "Bearer own"


def test_an_older_name_loses_to_the_newer_and_in_dotenv_gets_no_other_key():
    write_dotenv({"OPENAI_API_BASE": "http://127.0.0.1/old"})
    sources = Sources({}, {"OPENAI_API_KEY": "mine"})
    assert read_settings(sources).access["openai"].api_key is None
    assert "OPENAI_API_BASE" in sources.warnings[0]
    write_dotenv({"OPENAI_BASE_URL": "http://127.0.0.1/new"})
    sources = Sources({}, {"OPENAI_API_BASE": "http://127.0.0.1/old"})
    assert read_settings(sources).access["openai"].base_url.endswith("/new")


@pytest.mark.parametrize("suffix", ["/", "/openai/v1/"])
@pytest.mark.parametrize(
    ("variables", "path", "login"),
    [
        ({"AZURE_OPENAI_API_KEY": "k"}, "/openai/v1/chat/completions", ("k", None)),
        ({"AZURE_OPENAI_AD_TOKEN": "t"}, "/openai/v1/chat/completions", (None, "Bearer t")),
        (
            {"AZURE_OPENAI_API_KEY": "k", "OPENAI_API_VERSION": "2026-01-01"},
            "/openai/deployments/mine/chat/completions?api-version=2026-01-01",
            ("k", None),
        ),
        (
            {"AZURE_OPENAI_AD_TOKEN": "t", "OPENAI_API_VERSION": "2026-01-01"},
            "/openai/deployments/mine/chat/completions?api-version=2026-01-01",
            (None, "Bearer t"),
        ),
    ],
)
async def test_azure_is_reached_with_a_key_or_a_token(set_anywhere, suffix, variables, path, login):
    async with cloud() as (url, seen):
        set_anywhere(variables | {"AZURE_OPENAI_ENDPOINT": url + suffix})
        await speak("azure:mine")
    [request] = seen
    assert request.path == path
    assert (request.headers.get("api-key"), request.headers.get("Authorization")) == login


@pytest.mark.parametrize(
    ("variables", "login"),
    [
        ({"AWS_BEARER_TOKEN_BEDROCK": "k"}, "Bearer k"),
        (AWS_KEYS, "AWS4-HMAC-SHA256 Credential=AKIAFAKE/"),
    ],
)
async def test_bedrock_is_reached_with_a_key_or_a_signature(set_anywhere, variables, login):
    async with cloud() as (url, seen):
        address = {"ANTHROPIC_BEDROCK_BASE_URL": url, "AWS_DEFAULT_REGION": "eu-west-1"}
        set_anywhere(variables | address)
        await speak("bedrock")
    [request] = seen
    assert request.path == f"/model/{PROVIDERS['bedrock'].model}/invoke-with-response-stream"
    assert request.headers["Authorization"].startswith(login)
    assert request.body["thinking"] == {"type": "between_tools"}


async def test_vertex_is_reached_with_a_service_account(set_anywhere, export):
    async with cloud() as (url, seen):
        export({"ANTHROPIC_VERTEX_BASE_URL": url})
        set_anywhere(service_account(url) | {"CLOUD_ML_REGION": "us-east5"})
        await speak("vertex:m")
    [request] = seen
    assert request.path.startswith("/projects/p/locations/us-east5/publishers/anthropic/models/m:")
    assert request.headers["Authorization"] == "Bearer minted"


async def test_an_anthropic_profile_signs_in_when_there_is_no_key(set_anywhere, export):
    for folder, fields in {
        "configs": {"authentication": {"type": "user_oauth"}},
        "credentials": {"type": "oauth_token", "access_token": "stored"},
    }.items():
        Path(folder).mkdir(mode=0o700)
        Path(folder, "work.json").touch(mode=0o600)
        Path(folder, "work.json").write_text(json.dumps(fields))
    async with cloud() as (url, seen):
        export({"ANTHROPIC_BASE_URL": url, "ANTHROPIC_CONFIG_DIR": str(Path.cwd())})
        set_anywhere({"ANTHROPIC_PROFILE": "work"})
        await speak("anthropic")
    assert seen[0].headers["Authorization"] == "Bearer stored"


@pytest.mark.parametrize(
    ("provider", "variables", "named"),
    [
        ("azure", {"AZURE_OPENAI_ENDPOINT": ""}, "AZURE_OPENAI_ENDPOINT"),
        ("azure", {}, "AZURE_OPENAI_API_KEY"),
        ("bedrock", AWS_KEYS, "AWS_REGION"),
        ("bedrock", AWS_KEYS | {"AWS_REGION": "example.com/#"}, "AWS_REGION"),
        ("bedrock", {"AWS_REGION": "us-east-1", "AWS_PROFILE": "missing"}, "could not sign in"),
        ("vertex", {}, "ANTHROPIC_VERTEX_PROJECT_ID"),
        ("anthropic", {"ANTHROPIC_PROFILE": "missing"}, "could not sign in"),
        ("openai", {"OPENAI_CUSTOM_HEADERS": "X-Team: 팀"}, "OPENAI_CUSTOM_HEADERS"),
        ("openai", {"OPENAI_CUSTOM_HEADERS": "Host: other"}, "OPENAI_CUSTOM_HEADERS"),
    ],
)
async def test_a_missing_or_bad_setting_is_named_before_any_call(
    export, provider, variables, named
):
    async with cloud() as (url, seen):
        export({PROVIDERS[provider].url_setting: url} | variables)
        assert named in await advice(provider)
    assert seen == []


async def test_dotenv_may_name_only_a_service_accounts_key_for_google(export):
    async with cloud() as (url, _):
        export({"ANTHROPIC_VERTEX_BASE_URL": url})
        write_dotenv(service_account(url))
        Path("account.json").write_text(json.dumps({"type": "external_account"}))
        assert "GOOGLE_APPLICATION_CREDENTIALS" in await advice("vertex")


@pytest.mark.parametrize(("provider", "library"), [("bedrock", "boto3"), ("vertex", "google.auth")])
async def test_a_missing_cloud_library_names_the_command_that_installs_it(
    export, monkeypatch, provider, library
):
    monkeypatch.setitem(sys.modules, library, None)
    async with cloud() as (url, _):
        export({PROVIDERS[provider].url_setting: url})
        assert f"uv tool install '.[{provider}]'" in await advice(provider)


async def test_an_echoed_token_or_custom_header_is_hidden(export):
    async def echo(request):
        said = f"Not {request.headers['Authorization']} nor {request.headers['X-Gateway']}"
        return web.json_response({"message": said}, status=401)

    async with site(echo) as url:
        export({"ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": "token-1234"})
        export({"ANTHROPIC_CUSTOM_HEADERS": "X-Gateway: Bearer gate-5678"})
        text = await advice("anthropic")
    assert text.endswith("check ANTHROPIC_AUTH_TOKEN. (Not Bearer [key] nor Bearer [key])")


@pytest.mark.parametrize(
    ("model", "variable", "address"),
    [
        ("openai", "OPENAI_BASE_URL", "http://{host}/v1?key=private-123"),
        ("azure", "AZURE_OPENAI_ENDPOINT", "http://me:private-123@{host}"),
    ],
)
async def test_an_echoed_secret_from_the_address_is_hidden(export, model, variable, address):
    async def echo(request):
        said = f"No {request.path_qs} for {request.headers['Authorization']}"
        return web.json_response({"message": said}, status=401)

    async with site(echo) as url:
        export({variable: address.format(host=url.split("/")[2]), "AZURE_OPENAI_API_KEY": "k"})
        text = await advice(model)
    assert "[key]" in text
    assert "private-123" not in text
    assert b64encode(b"me:private-123").decode() not in text


def test_another_programs_cloud_variables_neither_stop_bcrew_nor_choose_its_model():
    lines = ["AZURE_OPENAI_ENDPOINT=<yours>", "AZURE_OPENAI_API_KEY=a key", 'AWS_REGION="open']
    Path(".env").write_text("\n".join(lines))
    assert read_settings(Sources({}, {"AWS_BEARER_TOKEN_BEDROCK": "k"})).model_is_fallback


@pytest.mark.parametrize(
    ("lines", "named"),
    [
        ("OPENAI_API_BASE=your-url-here", "OPENAI_API_BASE"),
        ('OPENAI_API_BASE="open', "OPENAI_API_BASE"),
        ('OPENAI_PROJECT_ID="open', "OPENAI_PROJECT_ID"),
        ("OPENAI_ORG_ID=one\nopenai_org_id=other", "OPENAI_ORG_ID"),
    ],
)
async def test_another_programs_bad_value_stops_only_its_own_provider(export, lines, named):
    Path(".env").write_text(lines)
    async with cloud() as (url, _):
        export({"ANTHROPIC_BASE_URL": url})
        await speak("anthropic")
    # There is no key, so nothing could be sent to OpenAI even if this check failed.
    assert named in await advice("openai")


def test_a_vendors_variable_is_read_beside_a_comment_in_a_legacy_encoding():
    Path(".env").write_bytes("# 조직\nOPENAI_ORG_ID=org-1\n".encode("cp949"))
    assert read_settings(Sources({}, {})).access["openai"].extras == {"OPENAI_ORG_ID": "org-1"}
