"""Export a trained language model in 16 bits, and generate text with it.

    pip install torch transformers onnx onnxscript
    python generate_text.py "What is a CPU cache?" --check

The first run downloads the weights from the model hub, and leaves the exported model in --folder.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import castfuse


class Step(torch.nn.Module):  # type: ignore[misc]
    """One step of decoding, with the key and value cache as plain tensors."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Any, positions: Any, mask: Any, *past: Any) -> tuple[Any, ...]:
        cache = DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        result = self.model(
            tokens, position_ids=positions, attention_mask=mask, past_key_values=cache
        )
        return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def export(name: str, path: Path) -> None:
    model = AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float16, attn_implementation="eager"
    )
    with torch.no_grad():
        cache = model(torch.tensor([[1, 2, 3]]), use_cache=True).past_key_values
    past = [x for layer in cache.layers for x in (layer.keys, layer.values)]
    example = (
        torch.tensor([[4, 5]]),
        torch.tensor([[3, 4]]),
        torch.zeros(1, 1, 2, 5).half(),
        *past,
    )
    axes = {"tokens": {1: "new"}, "positions": {1: "new"}, "mask": {2: "new", 3: "total"}}
    axes |= {f"past_{i}": {2: "past"} for i in range(len(past))}
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".part")
    torch.onnx.export(
        Step(model).eval(),
        example,
        unfinished,
        input_names=list(axes),
        output_names=["logits", *(f"present_{i}" for i in range(len(past)))],
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )
    unfinished.rename(path)


def generate(
    session: castfuse.InferenceSession, prompt: list[int]
) -> Iterator[tuple[int, NDArray[Any]]]:
    """Yield each likeliest next token with its logits, for ever."""
    past = {
        port.name: np.zeros([n if isinstance(n, int) else 0 for n in port.shape], np.float16)
        for port in session.get_inputs()
        if port.name.startswith("past")
    }
    tokens, seen = prompt, 0
    while True:
        positions = np.arange(seen, seen + len(tokens))
        seen += len(tokens)
        mask = np.where(np.arange(seen) > positions[:, None], -np.inf, 0).astype(np.float16)
        feeds = {"tokens": [tokens], "positions": positions[None], "mask": mask[None, None]}
        logits, *present = session.run(None, feeds | past)
        past = dict(zip(past, present, strict=True))
        tokens = [int(logits[0, -1].argmax())]
        yield tokens[0], logits[0, -1]


def worst_cosine(name: str, tokens: list[int], logits: list[NDArray[Any]]) -> float:
    """Compare the logits that chose the last tokens with PyTorch's, in float32."""
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    with torch.no_grad():
        want = model(torch.tensor([tokens[:-1]])).logits[0, -len(logits) :]
    return float(torch.cosine_similarity(torch.tensor(np.stack(logits)).float(), want, dim=1).min())


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prompt")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--folder", type=Path, default=Path.home() / ".cache" / "castfuse")
    parser.add_argument("--tokens", type=int, default=64, help="the most to generate")
    parser.add_argument("--check", action="store_true", help="compare the logits with PyTorch's")
    args = parser.parse_args()

    path = args.folder / f"{args.model.replace('/', '--')}-f16.onnx"
    if not path.exists():
        export(args.model, path)
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    text = args.prompt
    if tokenizer.chat_template:
        chat = [{"role": "user", "content": text}]
        text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    prompt = tokenizer(text)["input_ids"]

    session = castfuse.InferenceSession(path)
    answer, all_logits, start = [], [], time.perf_counter()
    for token, logits in generate(session, prompt):
        answer.append(token)
        all_logits.append(logits)
        if token == tokenizer.eos_token_id or len(answer) >= args.tokens:
            break
    seconds = time.perf_counter() - start
    print(tokenizer.decode(answer, skip_special_tokens=True))
    print(f"{len(answer)} tokens in {seconds:.2f} s", file=sys.stderr)
    if not args.check:
        return 0
    cosine = worst_cosine(args.model, prompt + answer, all_logits)
    print(f"Worst cosine of a token's logits to PyTorch's: {cosine:.6f}", file=sys.stderr)
    return 0 if cosine >= 0.999 else 1


if __name__ == "__main__":
    sys.exit(main())
