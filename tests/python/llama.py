"""Small GGUF decoders with random weights, and their logits in NumPy's f64."""

from dataclasses import dataclass, field

import gguf
import numpy as np

from gguf_files import Kind, finish, stored_as


@dataclass
class Decoder:
    architecture: str = "llama"
    kind: str = "f32"  # Of the matrices.
    hidden: int = 64
    heads: int = 4
    kv_heads: int = 2
    head: int = 16
    layers: int = 2
    vocabulary: int = 97
    tied: bool = False
    rope_factors: bool = False
    settings: dict = field(default_factory=dict)  # Under the architecture's name.
    metadata: dict = field(default_factory=dict)
    changes: dict = field(default_factory=dict)  # Tensors to replace, add, or with None leave out.

    def random_tensors(self, rng):
        def matrix(rows, columns):
            return rng.normal(0, 1.3 / columns**0.5, (rows, columns))

        queries, keys, mlp = self.heads * self.head, self.kv_heads * self.head, 2 * self.hidden
        yield "token_embd.weight", matrix(self.vocabulary, self.hidden)
        yield "output_norm.weight", rng.uniform(0.5, 1.5, self.hidden)
        if not self.tied:
            yield "output.weight", matrix(self.vocabulary, self.hidden)
        if self.rope_factors:
            yield "rope_freqs.weight", rng.uniform(1, 8, self.head // 2)
        for layer in (f"blk.{i}." for i in range(self.layers)):
            for name, rows in [("attn_q", queries), ("attn_k", keys), ("attn_v", keys)]:
                yield f"{layer}{name}.weight", matrix(rows, self.hidden)
                if self.architecture == "qwen2":
                    yield f"{layer}{name}.bias", rng.normal(0, 0.5, rows)
                if self.architecture == "qwen3" and name != "attn_v":
                    yield f"{layer}{name}_norm.weight", rng.uniform(0.5, 2, self.head)
            yield layer + "attn_output.weight", matrix(self.hidden, queries)
            yield layer + "ffn_down.weight", matrix(self.hidden, mlp)
            for name in ["ffn_gate", "ffn_up"]:
                yield f"{layer}{name}.weight", matrix(mlp, self.hidden)
            for name in ["attn_norm", "ffn_norm"]:
                yield f"{layer}{name}.weight", rng.uniform(0.5, 1.5, self.hidden)

    def write(self, path):
        rng = np.random.default_rng(0)
        self.settings = {
            "block_count": self.layers,
            "context_length": 4096,
            "embedding_length": self.hidden,
            "feed_forward_length": 2 * self.hidden,
            "attention.head_count": self.heads,
            "attention.head_count_kv": self.kv_heads,
            "attention.key_length": self.head if self.head * self.heads != self.hidden else None,
            "attention.layer_norm_rms_epsilon": 2**-10,
            "rope.freq_base": 500.0,
        } | self.settings
        writer = gguf.GGUFWriter(path, self.architecture)
        own = {f"{self.architecture}.{key}": value for key, value in self.settings.items()}
        for key, value in (own | self.metadata).items():
            if value is not None:
                writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
        self.weights = {}
        for name, values in (dict(self.random_tensors(rng)) | self.changes).items():
            if values is not None:
                kind = self.kind if values.ndim == 2 else "f32"
                stored = stored_as(values, kind, rng)
                writer.add_tensor(name, stored, raw_dtype=Kind[kind.upper()])
                self.weights[name] = gguf.dequantize(stored, Kind[kind.upper()]).astype(float)
        finish(writer)
        self.path = path
        return self

    def linear(self, x, name):
        return x @ self.weights[name + ".weight"].T + self.weights.get(name + ".bias", 0)

    def norm(self, x, name):
        if name + ".weight" not in self.weights:
            return x
        epsilon = self.settings["attention.layer_norm_rms_epsilon"]
        return x / np.sqrt((x * x).mean(-1)[..., None] + epsilon) * self.weights[name + ".weight"]

    def rotate(self, x):
        """`x` is [tokens, heads, head]."""
        pairs = self.settings.get("rope.dimension_count", self.head) // 2
        rates = self.settings["rope.freq_base"] ** (-np.arange(pairs) / pairs)
        rates /= self.weights.get("rope_freqs.weight", 1)
        angles = np.arange(len(x))[:, None, None] * rates
        angles /= self.settings.get("rope.scaling.factor", 1)
        neighbours = self.architecture == "llama"
        first = np.arange(pairs) * (2 if neighbours else 1)
        second = first + (1 if neighbours else pairs)
        y = x.copy()
        y[..., first] = x[..., first] * np.cos(angles) - x[..., second] * np.sin(angles)
        y[..., second] = x[..., second] * np.cos(angles) + x[..., first] * np.sin(angles)
        return y

    def attend(self, x, layer):
        q, k, v = (
            self.norm(self.linear(x, name).reshape(len(x), -1, self.head), name + "_norm")
            for name in (f"{layer}attn_{letter}" for letter in "qkv")
        )
        group = self.heads // self.kv_heads
        k, v = (cached.astype(np.float16).repeat(group, 1) for cached in (self.rotate(k), v))
        scores = np.einsum("qhd,khd->hqk", self.rotate(q), k) / self.head**0.5
        shares = np.exp(scores - scores.max(-1, keepdims=True)) * np.tri(len(x))
        y = np.einsum("hqk,khd->qhd", shares / shares.sum(-1, keepdims=True), v)
        return self.linear(y.reshape(len(x), -1), layer + "attn_output")

    def logits(self, tokens):
        x = self.weights["token_embd.weight"][tokens]
        for layer in (f"blk.{i}." for i in range(self.layers)):
            x = x + self.attend(self.norm(x, layer + "attn_norm"), layer)
            normed = self.norm(x, layer + "ffn_norm")
            gate, up = (self.linear(normed, layer + name) for name in ["ffn_gate", "ffn_up"])
            x = x + self.linear(gate / (1 + np.exp(-gate)) * up, layer + "ffn_down")
        return self.linear(self.norm(x, "output_norm"), "token_embd" if self.tied else "output")
