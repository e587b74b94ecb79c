"""Published architectures, each with a small and a large input. Their weights are left random."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers

Feeds = dict[str, torch.Tensor]


def first_output(model: Any, feeds: Feeds) -> list[torch.Tensor]:
    return [model(**feeds)[0]]


@dataclass
class Architecture:
    model: Any
    small: Feeds
    large: Feeds
    free_axes: dict[str, dict[int, str]]
    outputs: list[str]
    call: Callable[[Any, Feeds], list[torch.Tensor]] = first_output


def sentences(batch: int, length: int, vocabulary: int) -> Feeds:
    """Each is five tokens shorter than the one before, and padded."""
    mask = torch.arange(length) < length - 5 * torch.arange(batch)[:, None]
    return {"input_ids": torch.randint(vocabulary, (batch, length)), "attention_mask": mask.long()}


def of_text(model: Any, small: Feeds, large: Feeds) -> Architecture:
    axes = {name: {0: "batch", 1: "seq"} for name in small}
    return Architecture(model, small, large, axes, ["output"])


def of_signals(model: Any, name: str, shape: tuple[int, ...]) -> Architecture:
    small, large = ({name: torch.randn(batch, *shape)} for batch in (1, 2))
    return Architecture(model, small, large, {name: {0: "batch"}}, ["output"])


def bert() -> Architecture:
    config = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    small, large = (
        sentences(*shape, config.vocab_size) | {"token_type_ids": torch.randint(2, shape)}
        for shape in ((1, 16), (8, 128))
    )
    return of_text(transformers.BertModel(config, add_pooling_layer=False), small, large)


def gpt2() -> Architecture:
    config = transformers.GPT2Config(n_layer=6, use_cache=False)
    small, large = (sentences(*shape, config.vocab_size) for shape in ((1, 16), (2, 64)))
    return of_text(transformers.GPT2LMHeadModel(config), small, large)


def llama() -> Architecture:
    layers, heads, head_size = 8, 3, 64
    config = transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=layers,
        num_attention_heads=9,
        num_key_value_heads=heads,
        tie_word_embeddings=True,
    )
    slots = [f"{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
    past = [f"past_key_values.{slot}" for slot in slots]

    def step(batch: int, new: int, old: int) -> Feeds:
        mask = sentences(batch, old + new, 2)["attention_mask"].flip(1)
        return {
            "input_ids": torch.randint(config.vocab_size, (batch, new)),
            "attention_mask": mask,
            "position_ids": mask.cumsum(1)[:, old:] - 1,
        } | {name: torch.randn(batch, heads, old, head_size) for name in past}

    def decode(model: Any, feeds: Feeds) -> list[torch.Tensor]:
        cache = transformers.DynamicCache()
        for layer in range(layers):
            cache.update(feeds[past[2 * layer]], feeds[past[2 * layer + 1]], layer)
        rest = {name: value for name, value in feeds.items() if name not in past}
        logits = model(**rest, past_key_values=cache, use_cache=True).logits
        return [logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]

    axes = {
        "input_ids": {0: "batch", 1: "seq"},
        "attention_mask": {0: "batch", 1: "total"},
        "position_ids": {0: "batch", 1: "seq"},
    } | {name: {0: "batch", 2: "past"} for name in past}
    outputs = ["logits", *(f"present.{slot}" for slot in slots)]
    model = transformers.LlamaForCausalLM(config)
    return Architecture(model, step(1, 1, 128), step(2, 3, 31), axes, outputs, decode)


def resnet18() -> Architecture:
    config = transformers.ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    model = transformers.ResNetForImageClassification(config)
    return of_signals(model, "pixel_values", (3, 224, 224))


def resnet50() -> Architecture:
    model = transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=1000))
    return of_signals(model, "pixel_values", (3, 224, 224))


def mobilenet() -> Architecture:
    config = transformers.MobileNetV2Config(num_labels=1000, tf_padding=False)
    model = transformers.MobileNetV2ForImageClassification(config)
    return of_signals(model, "pixel_values", (3, 224, 224))


def vit() -> Architecture:
    config = transformers.ViTConfig(
        hidden_size=192, num_attention_heads=3, intermediate_size=768, num_labels=1000
    )
    return of_signals(transformers.ViTForImageClassification(config), "pixel_values", (3, 224, 224))


def whisper() -> Architecture:
    encoder = transformers.WhisperModel(transformers.WhisperConfig()).encoder
    return of_signals(encoder, "input_features", (80, 3000))
