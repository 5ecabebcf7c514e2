"""The child process that fetches a model and serves it on loopback with llama.cpp.

Python cannot interrupt a download or llama.cpp, and llama.cpp prints to the terminal and aborts on
a bad file. In a separate process, none of that affects the bot.

It reads its options as one line of JSON, and answers with one line of JSON that holds either
`error`, or the model's `name`, its `url` and the rendered `sample` messages. It exits when its
standard input closes, so it also ends if the parent is killed.
"""

import json
import os
import re
import signal
import sys
import tempfile
import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from bcrew_adapters.llm.local.catalog import CannotLoad
from bcrew_adapters.llm.local.fetch import find_model

_CLEANUP_S = 1
_LOG_ERRORS_ONLY = 1


def main() -> None:
    options = json.loads(sys.stdin.readline())
    to_parent = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    # Exiting by an exception lets a download or a conversion remove its partial file.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    watcher = threading.Thread(target=_exit_with_parent, daemon=True)
    watcher.start()
    try:
        try:
            if not find_spec("xllamacpp"):  # Before a download that would be of no use.
                cause = "llama.cpp is not installed: it has no build for Alpine or Windows on ARM."
                raise CannotLoad(cause, "Use Ollama or a hosted model.")
            name, path = find_model(options["name"], options["memory_bytes"])
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        server = _serve(path, options)
        url = server.listening_address
        answer = {
            "name": name,
            "url": url,
            "sample": _render(options["sample"], url, options["key"]),
        }
    except Exception as error:
        print(json.dumps({"error": _explain(error)}), file=to_parent, flush=True)
    else:
        print(json.dumps(answer), file=to_parent, flush=True)
        watcher.join()


def _exit_with_parent() -> None:
    # Not `sys.stdin`: a daemon thread must not hold its lock when Python exits.
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_CLEANUP_S)
    os._exit(1)


def _serve(path: Path, options: dict[str, Any]) -> Any:
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        import xllamacpp

        params = xllamacpp.CommonParams()
        params.model.path = str(path)
        # llama.cpp rearranges the weights for the CPU. A mapped file would keep both copies.
        params.load_mode = type(params.load_mode).LLAMA_LOAD_MODE_NONE
        params.hostnames = ["127.0.0.1"]
        # Any web page may call a loopback port, and this server would let it read the answer.
        params.api_keys = [options["key"]]
        params.ui = params.endpoint_slots = params.warmup = False
        params.n_ctx = options["window_tokens"]
        # With one slot, each request reuses the start that it shares with the one before.
        params.n_parallel = 1
        params.cache_ram_mib = 0
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = options["threads"]
        # The server notices a cancelled call only between two batches.
        params.n_batch = params.n_ubatch = 64
        params.default_template_kwargs = {"enable_thinking": "false"}
        params.enable_reasoning = 0
        params.verbosity = _LOG_ERRORS_ONLY
        try:
            return xllamacpp.Server(params)
        except RuntimeError as error:
            cause = f"llama.cpp cannot load {path.name}: {_first_error(log)}."
            raise CannotLoad(cause, "Download it again, or name another model.") from error


def _render(messages: object, url: str, key: str) -> str:
    """The prompt that the model's chat template makes of `messages`."""
    with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        body = json.dumps({"messages": messages})
        connection.request("POST", "/apply-template", body, {"Authorization": f"Bearer {key}"})
        answer = json.load(connection.getresponse())
    if "error" in answer:
        cause = f"Its chat template fails: {answer['error']['message'][-200:]}."
        raise CannotLoad(cause, "Name another model.")
    return str(answer["prompt"])


def _first_error(log: IO[bytes]) -> str:
    log.seek(0)
    found = re.search(r"\bE .*: (.+)", log.read().decode(errors="replace"))
    return found[1].rstrip(". ")[:100] if found else "it gave no reason"


def _explain(error: Exception) -> str:
    if isinstance(error, CannotLoad):
        return str(error)
    if isinstance(error, ImportError) and "libgomp" in str(error):
        return "llama.cpp needs libgomp. Install it: `apt install libgomp1`, `dnf install libgomp`."
    if isinstance(error, ImportError):
        return f"llama.cpp does not run here ({error}). Use Ollama or a hosted model."
    return f"{type(error).__name__}: {error}. Try again, or name another model."


if __name__ == "__main__":
    main()
