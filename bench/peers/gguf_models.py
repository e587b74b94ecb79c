"""Sets `castfuse generate` beside llama.cpp: python -m bench.peers.gguf_models FILE.gguf...

It needs llama-cpp-python, built for this CPU, and Transformers with gguf and accelerate. Each run
has a process of its own, the engines take turns, and the best round counts. llama.cpp runs with
flash attention and without, and gets the better of each figure.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

STEPS, LONG_PROMPT, COMPARED = 64, 2048, 128
FIGURES = ("prompt", "decode", "deep")
Logits = NDArray[np.float32]


class Castfuse:
    def __init__(self, program: str, model: Path, threads: int, activations: str) -> None:
        self.command = [program, "generate", str(model), "--format=json", f"--threads={threads}"]
        self.command.append(f"--activations={activations}")

    def run(self, prompt: list[int], *flags: str) -> Any:
        tokens = ",".join(map(str, prompt))
        return json.loads(subprocess.check_output([*self.command, f"--tokens={tokens}", *flags]))

    def seconds(self, prompt: list[int]) -> tuple[float, float]:
        report = self.run(prompt, f"--count={STEPS}")
        return report["prompt_seconds"], report["decode_seconds"]

    def logits(self, prompt: list[int]) -> Logits:
        with tempfile.TemporaryDirectory() as folder:
            self.run(prompt, "--count=0", f"--logits={folder}/logits.npy")
            return np.asarray(np.load(f"{folder}/logits.npy"))


class LlamaCpp:
    def __init__(self, model: Path, threads: int, flash: bool) -> None:
        self.model, self.threads, self.flash = model, threads, flash

    def open(self, context: int, logits_all: bool = False) -> Any:
        from llama_cpp import Llama

        settings = {"n_threads": self.threads, "n_threads_batch": self.threads, "verbose": False}
        return Llama(
            str(self.model), n_ctx=context, flash_attn=self.flash, logits_all=logits_all, **settings
        )

    def seconds(self, prompt: list[int]) -> tuple[float, float]:
        """It is not charged for choosing tokens."""
        llama = self.open(len(prompt) + STEPS)
        llama.eval(prompt[:1])
        llama.reset()
        start = perf_counter()
        llama.eval(prompt)
        prompted = perf_counter()
        for _ in range(STEPS):
            llama.eval(prompt[:1])
        return prompted - start, perf_counter() - prompted

    def logits(self, prompt: list[int]) -> Logits:
        llama = self.open(len(prompt), logits_all=True)
        llama.eval(prompt)
        return np.asarray(llama.scores[: len(prompt)])


def exact_logits(model: Path, prompt: list[int]) -> Logits:
    """Of the file's weights, with all else in f64."""
    import torch
    from transformers import AutoModelForCausalLM

    network: Any = AutoModelForCausalLM.from_pretrained(model.parent, gguf_file=model.name)
    with torch.no_grad():
        return np.asarray(network.double()(torch.tensor([prompt])).logits[0])


def apart(call: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(call, *arguments).result()


def divergence(exact: Logits, got: Logits) -> float:
    """Kullback and Leibler's, as a mean over the positions."""
    wide = (logits.astype(np.float64) for logits in (exact, got))
    p, q = (x - np.logaddexp.reduce(x, axis=-1, keepdims=True) for x in wide)
    return float((np.exp(p) * (p - q)).sum(-1).mean())


def tokens_a_second(engine: Castfuse | LlamaCpp, prompt: list[int]) -> tuple[float, float, float]:
    reading, deep = engine.seconds(prompt)
    return len(prompt) / reading, STEPS / engine.seconds(prompt[:1])[1], STEPS / deep


def compare(model: Path, options: argparse.Namespace) -> None:
    ours = partial(Castfuse, options.castfuse, model, options.threads)
    engines: dict[str, list[Castfuse | LlamaCpp]] = {
        "castfuse, f32": [ours("f32")],
        "castfuse, int8": [ours("int8")],
        "llama.cpp": [LlamaCpp(model, options.threads, flash) for flash in (True, False)],
    }
    # The model's own sample stands for text that it would meet.
    sampled = [f"--count={COMPARED}", "--temperature=1", "--seed=0"]
    prompt = ours("f32").run([1], *sampled)["tokens"]
    exact = apart(exact_logits, model, prompt)
    speeds: dict[str, list[tuple[float, float, float]]] = {name: [] for name in engines}
    for _ in range(options.rounds):
        for name, ways in engines.items():
            long_prompt = prompt * (LONG_PROMPT // COMPARED)
            speeds[name] += [apart(tokens_a_second, way, long_prompt) for way in ways]
    for name, ways in engines.items():
        cells = "".join(f"{best:9.0f}" for best in np.max(speeds[name], axis=0))
        error = divergence(exact, apart(ways[0].logits, prompt))
        print(f"{model.stem:24}{name:16}{cells}{error:12.1e}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.peers.gguf_models", description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--castfuse", default="build/castfuse", metavar="PATH")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    print(f"{'tokens a second':40}{''.join(f'{name:>9}' for name in FIGURES)}{'divergence':>12}")
    for model in options.models:
        compare(model, options)


if __name__ == "__main__":
    main()
