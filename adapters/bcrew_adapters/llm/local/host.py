"""The child process that fetches a model and serves it on loopback.

Downloads and llama.cpp cannot be interrupted from Python, and llama.cpp prints to the terminal
and aborts on a bad file. In a process of their own, none of that reaches the bot.

It reads its orders as one line of JSON, answers with one line holding `url` or `error`, and
lives until its standard input closes, so it cannot outlast even a parent that was killed.
"""

import json
import os
import re
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import IO, Any

from bcrew_adapters.llm.local.catalog import CannotLoad
from bcrew_adapters.llm.local.fetch import gguf_file

_TIDY_UP_S = 1
_ERRORS_ONLY = 1


def main() -> None:
    orders = json.loads(sys.stdin.readline())
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    # Leaving by an exception lets a download or a conversion remove its partial file.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    watcher = threading.Thread(target=_follow_parent, daemon=True)
    watcher.start()
    try:
        path = gguf_file(orders["name"])
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        server = _serve(path, orders)
    except Exception as error:
        print(json.dumps({"error": _explain(error)}), file=answer, flush=True)
    else:
        print(json.dumps({"url": server.listening_address}), file=answer, flush=True)
        watcher.join()


def _follow_parent() -> None:
    # Not `sys.stdin`, whose lock a daemon thread must not hold when Python exits.
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_TIDY_UP_S)
    os._exit(1)


def _serve(path: Path, orders: dict[str, Any]) -> Any:
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        import xllamacpp

        params = xllamacpp.CommonParams()
        params.model.path = str(path)
        params.hostnames = ["127.0.0.1"]
        # Any web page may call a loopback port, and this server lets it read the answer.
        params.api_keys = [orders["key"]]
        params.ui = params.endpoint_slots = params.warmup = False
        params.n_ctx = orders["window_tokens"]
        params.n_parallel = 2
        params.kv_unified = True
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = orders["threads"]
        # A cancelled call is noticed only between two batches.
        params.n_batch = params.n_ubatch = 128
        params.cache_ram_mib = 0
        params.verbosity = _ERRORS_ONLY
        try:
            return xllamacpp.Server(params)
        except RuntimeError as error:
            fix = "Download it again, or name another model."
            raise CannotLoad(f"llama.cpp cannot load {path.name}: {_reason(log)}. {fix}") from error


def _reason(log: IO[bytes]) -> str:
    log.seek(0)
    first_error = re.search(r"\bE .*: (.+)", log.read().decode(errors="replace"))
    return first_error[1].rstrip(". ")[:100] if first_error else "it gave no reason"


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
