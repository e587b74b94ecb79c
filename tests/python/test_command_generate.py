"""castfuse generate, against NumPy on files that the gguf package writes."""

import numpy as np
import pytest

from command import as_json, castfuse, refusal
from llama import Decoder

PROMPT = [int(token) for token in np.random.default_rng(1).integers(97, size=41)]
BLOCKS = ["q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "q4_k", "q5_k", "q6_k"]


def generate(model, *flags, tokens=PROMPT):
    return as_json("generate", model.path, "--tokens", ",".join(map(str, tokens)), *flags)


def logits_of(model, *flags, tokens=PROMPT):
    path = model.path.with_suffix(".npy")
    generate(model, "--count", 0, "--logits", path, *flags, tokens=tokens)
    return np.load(path)


def error_of(got, wanted):
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


VARIANTS = {
    "llama": {},
    "llama3": {"rope_factors": True, "tied": True, "kind": "bf16", "kv_heads": 1},
    "stretched": {"settings": {"rope.dimension_count": 12, "rope.scaling.factor": 4.0}},
    "qwen2": {"architecture": "qwen2", "kind": "f16", "kv_heads": 4},
    "qwen3": {"architecture": "qwen3", "head": 40, "tied": True},
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_architectures(tmp_path, variant):
    model = Decoder(**VARIANTS[variant]).write(tmp_path / "m.gguf")
    got = logits_of(model)
    assert got.dtype == np.float32
    assert error_of(got, model.logits(PROMPT)) < 2e-4  # A cached value may round the other way.
    tokens = generate(model, "--count", 12, "--chunk", 16)["tokens"]
    assert tokens == list(model.logits(PROMPT + tokens[:-1])[len(PROMPT) - 1 :].argmax(-1))


@pytest.mark.parametrize("kind", BLOCKS)
def test_block_formats(tmp_path, kind):
    model = Decoder(kind=kind, hidden=256, head=64, layers=1, tied=True).write(tmp_path / "m.gguf")
    wanted = model.logits(PROMPT)
    assert error_of(logits_of(model), wanted) < 2e-4
    assert 1e-3 < error_of(logits_of(model, "--activations", "int8"), wanted) < 0.04


@pytest.mark.parametrize(
    ("kind", "activations"),
    [("f16", "f32"), ("q4_0", "f32"), ("q4_0", "int8"), ("q6_k", "f32"), ("q4_k", "int8")],
)
def test_the_bits_do_not_depend_on_how_it_runs(tmp_path, kind, activations):
    model = Decoder("qwen3", kind, hidden=256, head=64).write(tmp_path / "m.gguf")
    tokens = (PROMPT * 8)[:301]
    ways = [["--chunk", 1], ["--chunk", 3, "--threads", 1], ["--chunk", 70, "--threads", 3]]
    ways += [["--isa", "avx2", "--chunk", 512], ["--executor", "portable"], ["--fusion", "off"]]
    wanted = logits_of(model, "--activations", activations, tokens=tokens)
    for way in ways:
        got = logits_of(model, "--activations", activations, *way, tokens=tokens)
        assert got.tobytes() == wanted.tobytes(), way


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return Decoder().write(tmp_path_factory.mktemp("small") / "m.gguf")


def test_where_it_stops(tmp_path, small):
    free = generate(small, "--count", 8)["tokens"]
    assert free[3] not in free[:3]
    ending = Decoder(metadata={"tokenizer.ggml.eos_token_id": free[3]}).write(tmp_path / "e.gguf")
    for flags, length, ended in [([], 3, True), (["-l", 2], 2, False), (["-n", 8], 8, False)]:
        report = generate(ending, *flags)
        assert (report["tokens"], report["ended"]) == (free[:length], ended)
    short = Decoder(settings={"context_length": len(PROMPT) + 5}).write(tmp_path / "s.gguf")
    assert generate(short)["tokens"] == generate(short, "--limit", 99)["tokens"] == free[:5]
    text = castfuse("generate", small.path, "--tokens", ",".join(map(str, PROMPT)), "-n", 8).stdout
    assert text == ",".join(map(str, free)) + "\n"


@pytest.mark.parametrize(
    ("name", "length"), [("<|endoftext|>", 3), ("<|eom_id|>", 3), ("<|x|>", 8)]
)
def test_it_stops_at_an_end_token_that_no_key_names(tmp_path, small, name, length):
    free = generate(small, "--count", 8)["tokens"]
    names = [name if token == free[3] else f"t{token}" for token in range(small.vocabulary)]
    model = Decoder(metadata={"tokenizer.ggml.tokens": names}).write(tmp_path / "m.gguf")
    assert generate(model, "--limit", 8)["tokens"] == free[:length]


def test_a_rope_factor_of_0_is_no_scaling(tmp_path, small):
    model = Decoder(settings={"rope.scaling.factor": 0.0}).write(tmp_path / "m.gguf")
    assert error_of(logits_of(model), small.logits(PROMPT)) < 2e-4


@pytest.mark.parametrize(("temperature", "top_p"), [(1, 1), (0.5, 1), (2, 0.7)])
def test_sampling_follows_the_distribution(tmp_path, temperature, top_p):
    """Every token has one embedding, so each step has the same logits."""
    same = {"token_embd.weight": np.ones((8, 64))}
    model = Decoder(vocabulary=8, layers=1, changes=same).write(tmp_path / "m.gguf")
    wanted = np.exp(model.logits([0])[0] / temperature)
    wanted /= wanted.sum()
    wanted *= [wanted[wanted > share].sum() < top_p for share in wanted]
    assert (wanted == 0).any() == (top_p < 1)
    flags = ["--temperature", temperature, "--top-p", top_p, "--seed", 1, "-t", 1, "-n", 2000]
    counts = np.bincount(generate(model, *flags, tokens=[0])["tokens"], minlength=8)
    expected = wanted / wanted.sum() * 2000
    assert (abs(counts - expected) <= 4 * np.sqrt(expected) + 2 * (expected > 0)).all()


def test_a_seed_repeats_a_sample(small):
    first, second = (generate(small, "--temperature", 1, "-n", 30) for _ in range(2))
    assert first["tokens"] != second["tokens"]
    again = generate(small, "--temperature", 1, "-n", 30, "--seed", first["seed"])
    assert again["tokens"] == first["tokens"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "either --prompt or --tokens"),
        (["--tokens", "1,,2"], "--tokens expects"),
        (["--tokens", "1,97"], "token 97 is not in the vocabulary of 97"),
        (["--tokens", "1", "-n", 4096], "context of 4096"),
        (["--tokens", "1", "-n", 1, "-l", 1], "either --count or --limit"),
        (["--tokens", "1", "--chunk", 0], "--chunk"),
        (["--tokens", "1", "--top-p", 0.5], "need a --temperature"),
        (["--tokens", "1", "--temperature", 1, "--top-p", 2], "at most 1"),
        (["--tokens", "1", "--precision", "wide"], "wide precision"),
        (["--prompt", "a"], "only byte-level BPE"),
    ],
)
def test_bad_flags(small, flags, words):
    assert words in refusal("generate", small.path, *flags)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"architecture": "gemma3"}, "'gemma3' is not implemented"),
        ({"settings": {"expert_count": 8}}, "mixture of experts"),
        ({"settings": {"rope.scaling.type": "yarn"}}, "'yarn' is not implemented"),
        ({"settings": {"rope.scaling.factor": -2.0}}, "factor cannot be -2"),
        ({"changes": {"blk.0.attn_v.weight": np.eye(32, 64) * 1e6}}, "too large for its f16 cache"),
        ({"settings": {"rope.dimension_count": 18}}, "cannot rotate 18"),
        ({"settings": {"block_count": None}}, "llama.block_count must be given"),
        ({"settings": {"block_count": 2000}}, "over 1024 layers"),
        ({"settings": {"attention.head_count": [4, 4]}}, "must be one number"),
        ({"kind": "iq4_nl"}, "type iq4_nl, of 'token_embd.weight', is not implemented"),
        ({"kv_heads": 3}, "4 heads do not make 3 groups"),
        ({"metadata": {"split.count": 2}}, "one of 2 parts"),
        ({"changes": {"blk.1.ffn_up.weight": None}}, "no tensor 'blk.1.ffn_up.weight'"),
        ({"changes": {"output_norm.weight": np.ones(1)}}, "shape of 'output_norm.weight'"),
        ({"changes": {"blk.0.sinks": np.ones(4)}}, "no use for the tensor 'blk.0.sinks'"),
        ({"changes": {"output_norm.weight": np.full(64, np.nan)}}, "nan"),
    ],
)
def test_bad_models(tmp_path, changes, words):
    model = Decoder(**changes).write(tmp_path / "m.gguf")
    assert words in refusal("generate", model.path, "--tokens", 1, "-n", 1)


def test_a_step_can_be_dumped_profiled_and_gated(tmp_path):
    path = Decoder(kind="q4_0", hidden=256, head=64, layers=1).write(tmp_path / "m.gguf").path
    one, five = (as_json("dump", path, "--shape", f"tokens={n},past=9") for n in (1, 5))
    assert one["summary"]["arithmetic"] < five["summary"]["arithmetic"]
    assert "blk.0.ffn" in castfuse("profile", path, "--time", "10ms").stdout
    saved, brief = tmp_path / "baseline.json", ["--activations", "int8", "--plan-only"]
    assert as_json("bench", path, "--time", "10ms", "--budget", "20ms")["rows"][0]["plan"]
    castfuse("bench", path, *brief, "--save", saved)
    castfuse("bench", path, *brief, "--baseline", saved)
    castfuse("bench", path, *brief, "--baseline", saved, "--fusion", "off", status=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["dump", "--shape", "batch=2"], "tokens=N and past=N"),
        (["dump", "--shape", "past=9999999"], "context"),
        (["dump", "--shape", "tokens=0"], "1 or more"),
        (["dump", "--seed", "1"], "--seed"),
        (["dump", "--profile"], "castfuse profile"),
        (["bench", "--streams", "2"], "--streams"),
        (["run"], "GGUF"),
    ],
)
def test_what_a_step_does_not_take_is_refused(tmp_path, arguments, cause):
    assert cause in refusal(*arguments, Decoder().write(tmp_path / "m.gguf").path)
