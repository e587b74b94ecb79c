"""Times unmodified clients of ONNX Runtime: python -m bench.peers.clients FOLDER

It needs optimum-onnx, sentence-transformers and piper-tts. The first run takes the models from the
model hub, and exports them to FOLDER. Each engine has a process of its own, with default options,
and the two take turns at each request. No request has the shapes of an earlier one, and the answers
must agree.
"""

import argparse
import random
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter, sleep
from typing import Any

import numpy as np

ENGINES = ("castfuse", "onnxruntime")
VOICES = "rhasspy/piper-voices"
NEW_TOKENS, SENTENCES = 32, 64
SETTLING_SECONDS = 0.1  # The other engine's threads spin for a while after its turn.
WORDS = """the a our every old small green quiet river town teacher market winter garden train
letter bridge morning finds builds leaves watches follows carries near under after with""".split()

Client = Callable[[int], Any]
"""Serves the request of a number."""


def words(count: int, chance: random.Random) -> str:
    return " ".join(chance.choices(WORDS, k=count))


def generating(model: Any, folder: Path, task: str) -> Client:
    """Each prompt is longer than the last with its answer, so no cache length comes again."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    step = 7 if model.config.is_encoder_decoder else NEW_TOKENS + 1

    def serve(number: int) -> Any:
        prompt = task + words(8 + step * number, random.Random(number))
        batch = tokenizer(prompt, return_tensors="pt")
        counts = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
        return model.generate(**batch, **counts, do_sample=False).numpy()

    return serve


def causal_lm(folder: Path) -> Client:
    from optimum.onnxruntime import ORTModelForCausalLM

    return generating(ORTModelForCausalLM.from_pretrained(folder), folder, "Go on with this: ")


def seq2seq(folder: Path) -> Client:
    from optimum.onnxruntime import ORTModelForSeq2SeqLM

    model = ORTModelForSeq2SeqLM.from_pretrained(folder)
    return generating(model, folder, "translate English to German: ")


def embedding(folder: Path) -> Client:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(folder), backend="onnx")

    def serve(number: int) -> Any:
        chance = random.Random(number)
        lengths = [chance.randint(3, 20 + 9 * number) for _ in range(SENTENCES)]
        return model.encode([words(length, chance) for length in lengths])

    return serve


def speech(folder: Path) -> Client:
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    files = [hf_hub_download(VOICES, name + ending, local_dir=folder) for ending in ("", ".json")]
    voice, noiseless = PiperVoice.load(*files), SynthesisConfig(noise_scale=0, noise_w_scale=0)

    def serve(number: int) -> Any:
        chunks = voice.synthesize(words(6 + 2 * number, random.Random(number)), noiseless)
        return np.concatenate([chunk.audio_float_array for chunk in chunks])

    return serve


@dataclass(frozen=True)
class Workload:
    repo: str
    task: str
    load: Callable[[Path], Client]
    needs_export: bool = True
    tolerance: float = 1e-4

    def folder(self, exports: Path) -> Path:
        return exports / f"{self.repo.partition('/')[2]}.{self.task}"


WORKLOADS = {
    "smollm2": Workload(
        "HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past", causal_lm
    ),
    "t5": Workload("google-t5/t5-small", "text2text-generation-with-past", seq2seq),
    "minilm": Workload("sentence-transformers/all-MiniLM-L6-v2", "feature-extraction", embedding),
    "piper": Workload(VOICES, "text-to-speech", speech, needs_export=False, tolerance=2e-3),
}


def export(workload: Workload, folder: Path) -> None:
    from optimum.exporters.onnx import main_export

    draft = folder.with_name(f"{folder.name}.draft")
    main_export(
        workload.repo, draft, workload.task, library_name="transformers", do_validation=False
    )
    draft.rename(folder)


@cache
def client_on(engine: str, workload: Workload, folder: Path) -> Client:
    if engine == "castfuse":
        import castfuse

        castfuse.replace_onnxruntime()
    return workload.load(folder)


def timed(engine: str, workload: Workload, folder: Path, number: int) -> tuple[float, Any]:
    client = client_on(engine, workload, folder)
    sleep(SETTLING_SECONDS)
    start = perf_counter()
    answer = client(number)
    return perf_counter() - start, answer


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"))


def measure(workload: Workload, folder: Path, requests: int) -> list[list[float]]:
    """Return each engine's seconds for each request, after one that loads the model."""
    times: list[list[float]] = [[] for _ in ENGINES]
    with ExitStack() as stack:
        workers = {engine: stack.enter_context(new_process()) for engine in ENGINES}
        for engine, worker in workers.items():  # In turn, since the first may download it.
            worker.submit(timed, engine, workload, folder, 0).result()
        for number in range(1, requests + 1):
            turns = [
                w.submit(timed, e, workload, folder, number).result() for e, w in workers.items()
            ]
            if not np.allclose(turns[0][1], turns[1][1], rtol=0, atol=workload.tolerance):
                sys.exit(f"the engines' answers to request {number} differ")
            for column, (seconds, _) in zip(times, turns, strict=True):
                column.append(seconds)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.peers.clients", description=__doc__)
    parser.add_argument("folder", type=Path, help="where the exported models are kept")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--requests", type=int, default=8, help="0 only exports")
    options = parser.parse_args()
    for name in options.only:
        workload = WORKLOADS[name]
        folder = workload.folder(options.folder)
        if workload.needs_export and not folder.exists():
            with new_process() as exporter:
                exporter.submit(export, workload, folder).result()
        if options.requests > 0:
            ours, theirs = measure(workload, folder, options.requests)
            ratios = [peer / own for own, peer in zip(ours, theirs, strict=True)]
            print(
                f"{name}: {statistics.mean(ours) * 1e3:.0f} ms a request against "
                f"{statistics.mean(theirs) * 1e3:.0f}, {sum(theirs) / sum(ours):.2f} times as fast "
                f"({min(ratios):.2f} to {max(ratios):.2f})",
                flush=True,
            )


if __name__ == "__main__":
    main()
