"""A loopback Hugging Face hub, and a made-up checkpoint small enough to run in any test."""

import asyncio
import hashlib
import json
from contextlib import asynccontextmanager

import numpy as np
from aiohttp import web

COMMIT = "c" * 40
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
WIDTH, HEADS, KV_HEADS, VOCABULARY = 64, 2, 1, 264


class Hub:
    def __init__(self):
        self.url = ""
        self.repos = {}
        self.requests = []
        self.statuses = {}
        """The error status with which a repo, or one file of it, is answered."""
        self.stall_weights = False
        self.stalled = asyncio.Event()
        self.closing = asyncio.Event()

    @property
    def downloads(self):
        return [path.split("/")[-1] for method, path in self.requests if method == "download"]

    async def listing(self, request):
        self.requests.append(("list", request.path))
        siblings = [{"rfilename": name} for name in self._files(request)]
        return web.json_response({"id": request.match_info["repo"], "siblings": siblings})

    async def file(self, request):
        name = request.match_info["file"]
        data = self._files(request)[name]
        self.requests.append(("download" if request.method == "GET" else "head", request.path))
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(data).hexdigest()}
        if request.method == "HEAD" or not (self.stall_weights and name.endswith("safetensors")):
            return web.Response(body=data, headers=headers)
        response = web.StreamResponse(headers=headers | {"Content-Length": str(len(data))})
        await response.prepare(request)
        await response.write(data[:100])
        self.stalled.set()
        await self.closing.wait()
        return response

    def _files(self, request):
        for name in request.match_info.values():
            if name in self.statuses:
                raise {403: web.HTTPForbidden, 503: web.HTTPServiceUnavailable}[self.statuses[name]]
        if request.match_info["repo"] not in self.repos:
            raise web.HTTPNotFound(headers={"X-Error-Code": "RepoNotFound"})
        return self.repos[request.match_info["repo"]]


@asynccontextmanager
async def running_hub():
    hub, app = Hub(), web.Application()
    app.router.add_get("/api/models/{repo:[^/]+/[^/]+}", hub.listing)
    app.router.add_get("/{repo:[^/]+/[^/]+}/resolve/{revision}/{file:.+}", hub.file)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    hub.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield hub
    finally:
        hub.closing.set()
        await runner.cleanup()


def weights():
    """Random, and exact in bfloat16."""
    kv_width = WIDTH // HEADS * KV_HEADS
    layer = {
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
        "self_attn.q_proj": (WIDTH, WIDTH),
        "self_attn.k_proj": (kv_width, WIDTH),
        "self_attn.v_proj": (kv_width, WIDTH),
        "self_attn.o_proj": (WIDTH, WIDTH),
        **{f"mlp.{part}_proj": (WIDTH, WIDTH) for part in ("gate", "up", "down")},
    }
    shapes = {"embed_tokens": (VOCABULARY, WIDTH), "norm": (WIDTH,)}
    shapes |= {f"layers.0.{name}": shape for name, shape in layer.items()}
    rng = np.random.default_rng(0)
    return {
        f"model.{name}.weight": (rng.integers(-64, 64, shape) / 256).astype(np.float32)
        for name, shape in shapes.items()
    }


def safetensors(tensors):
    header, body = {"__metadata__": {"format": "pt"}}, b""
    for name, tensor in tensors.items():
        data = (tensor.view(np.uint32) >> 16).astype("<u2").tobytes()
        offsets = [len(body), len(body) + len(data)]
        header[name] = {"dtype": "BF16", "shape": tensor.shape, "data_offsets": offsets}
        body += data
    head = json.dumps(header).encode()
    return len(head).to_bytes(8, "little") + head + body


def checkpoint(template=CHATML, steps=("Digits", "ByteLevel"), **config):
    """The files of a repo, by name."""
    # Byte-level BPE spells the 68 bytes that do not print as characters from 256 up.
    letters = [chr(n) for n in (*range(33, 127), *range(161, 173), *range(174, 324))]
    special = ["<|im_start|>", "<|im_end|>"]
    tokenizer = {
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [s if isinstance(s, dict) else {"type": s} for s in steps],
        },
        "added_tokens": [{"id": n, "content": s, "special": True} for n, s in enumerate(special)],
        "model": {
            "vocab": {text: n for n, text in enumerate([*special, *letters, "th"])},
            "merges": [["t", "h"]],
        },
    }
    llama = {
        "model_type": "llama",
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5,
        "vocab_size": VOCABULARY,
        "bos_token_id": 0,
        "eos_token_id": 1,
    }
    return {
        "config.json": json.dumps(llama | config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "tokenizer_config.json": json.dumps({"chat_template": template}).encode(),
        "model.safetensors": safetensors(weights()),
    }


def smollm3_checkpoint(**config):
    words = (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    steps = {"type": "Split", "pattern": {"Regex": words}}, "ByteLevel"
    return checkpoint(steps=steps, model_type="smollm3", **config)
