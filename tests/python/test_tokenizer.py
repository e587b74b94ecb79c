"""The tokeniser of castfuse generate, against Hugging Face's on vocabularies that it trains."""

import json
import os

import numpy as np
import pytest
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from command import as_json, castfuse, on_terminal, refusal
from llama import Decoder

TEXT = (
    "It's 12345.678 o'clock, they'RE sure; we'll see...\r\n\r\n  def f(x):\n\treturn x**2  \n"
    "Ça coûte 30 € à Zürich. Приливы вызывает Луна. Η παλίρροια ανεβαίνει. "
    "潮汐是由月球引起的。潮の満ち引き、조수 간만! المد والجزر ١٢٣٤ גאות ושפל "
    "ज्वार-भाटा १२३ น้ำขึ้นน้ำลง 👩\u200d🔬🌊🌊 Ⅷ½ e\u0301 \u00a0\u2003\u3000x \u180e y\x85\x1c\x0b "
    "<|end|><|end|>!<think> <|en aaaaaaaaaaaaaaaaaaaaaaa   "
)


def split_as(digits):
    """The pattern in the tokenizer.json of Llama 3, and of Qwen."""
    pattern = (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|" + digits + r"|"
        r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    bytes_alone = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return [pre_tokenizers.Split(Regex(pattern), "isolated"), bytes_alone]


GPT2 = pre_tokenizers.ByteLevel(add_prefix_space=False)
SPLITTINGS = {
    "gpt-2": [GPT2],
    "smollm": [pre_tokenizers.Digits(individual_digits=True), GPT2],
    "llama-bpe": split_as(r"\p{N}{1,3}"),
    "qwen2": split_as(r"\p{N}"),
}


def shuffled(seed):
    return "".join(np.random.default_rng(seed).choice(list(TEXT), 1500))


def train(name):
    """It learns from whole texts, so that a wrong cut between words changes the tokens."""
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=1500, initial_alphabet=alphabet, show_progress=False)
    learner.train_from_iterator([TEXT, TEXT, shuffled(0)], trainer)
    learned = json.loads(learner.to_str())["model"]
    vocabulary, merges = learned["vocab"], [tuple(pair) for pair in learned["merges"]]
    vocabulary.setdefault("Ġsure", len(vocabulary))  # A word that no merge makes.
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, ignore_merges=name == "llama-bpe"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(SPLITTINGS[name])
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|end|>", "<|end|>!", "<|start|>"])
    tokenizer.add_tokens(["<think>"])
    size, added = tokenizer.get_vocab_size(), tokenizer.get_added_tokens_decoder()
    metadata = {
        "model": "gpt2",
        "pre": name,
        "tokens": [tokenizer.id_to_token(i) for i in range(size)],
        "token_type": [1 if i not in added else 3 if added[i].special else 4 for i in range(size)],
        "merges": [" ".join(pair) for pair in merges],
        "bos_token_id": tokenizer.token_to_id("<|start|>"),
    }
    return tokenizer, metadata


def write(path, metadata, **options):
    keys = {f"tokenizer.ggml.{key}": value for key, value in metadata.items()}
    return Decoder(vocabulary=len(metadata["tokens"]), metadata=keys, **options).write(path).path


@pytest.mark.parametrize("name", SPLITTINGS)
def test_it_agrees_with_hugging_face(tmp_path, name):
    tokenizer, metadata = train(name)
    path = write(tmp_path / "m.gguf", metadata, layers=1)
    first = [metadata["bos_token_id"]] if name == "llama-bpe" else []
    for text in [TEXT, shuffled(0), shuffled(1), "a" * 3001]:
        report = as_json("generate", path, "--prompt", text, "--count", 0)
        assert report["prompt_tokens"] == first + tokenizer.encode(text).ids
    assert as_json("generate", path, "-p", "<|start|>", "-n", 0)["prompt_tokens"] == [
        metadata["bos_token_id"]
    ]


@pytest.fixture(scope="module")
def trained():
    return train("gpt-2")


def reciting(path, metadata, tokens):
    """A model that answers each of these distinct tokens with the next."""
    table, head = np.zeros((2, len(metadata["tokens"]), 64))
    table[tokens[:-1]] = head[tokens[1:]] = np.eye(64)[: len(tokens) - 1]
    changes = {f"blk.0.{name}.weight": np.zeros((64, width)) for name, width in SILENCED}
    changes |= {"token_embd.weight": table, "output.weight": head}
    return write(path, metadata | {"eos_token_id": tokens[-1]}, layers=1, changes=changes)


SILENCED = [("attn_output", 64), ("ffn_down", 128)]


def test_the_answer_is_valid_text(tmp_path, trained):
    tokenizer, metadata = trained
    # An escape, the three bytes of a euro sign, a stray byte, and a character that is cut short.
    pieces = ["x", "ě", "â", "Ĥ", "¬", "Ċ", "<|start|>", "<think>", "ÿ", "Ġsure", "Ã", "<|end|>"]
    tokens = [tokenizer.token_to_id(piece) for piece in pieces]
    path = reciting(tmp_path / "m.gguf", metadata, tokens)
    wanted = tokenizer.decode(tokens[1:])
    assert wanted == "\x1b€\n<think>\ufffd sure\ufffd"
    assert as_json("generate", path, "-p", "x")["text"] == wanted
    assert castfuse("generate", path, "-p", "x").stdout == wanted + "\n"
    assert on_terminal("stdout", "generate", path, "-p", "x").startswith("\\x1b€\r\n")


def test_refusals(tmp_path, trained):
    _, metadata = trained
    without_tilde = [token + "?" if token == "~" else token for token in metadata["tokens"]]
    for changes, prompt, words in [
        ({}, os.fsdecode(b"a\xff"), "UTF-8"),
        ({"tokens": without_tilde}, "~", "cannot spell '~'"),
        ({"model": "llama"}, "a", "'llama', and only byte-level BPE"),
        ({"pre": "tekken"}, "a", "'tekken' is not implemented"),
        ({"merges": None}, "a", "no key 'tokenizer.ggml.merges'"),
        ({"token_type": [1]}, "a", "but 1 types"),
        ({"token_type": ["1"]}, "a", "must be a list of i32"),
        ({"add_bos_token": True, "bos_token_id": 10**6}, "a", "must name a token"),
    ]:
        path = write(tmp_path / "m.gguf", metadata | changes, layers=1)
        assert words in refusal("generate", path, "--prompt", prompt)
