"""Write the fuzzers' seeds into seeds/. They are committed, so that the C tests need no Python."""

import io
import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
import onnx.parser
import safetensors.numpy

HERE = Path(__file__).parent
Seeds = Iterator[tuple[str, bytes]]


def models() -> Seeds:
    for text in (HERE / "seeds.onnxtxt").read_text().split("\n\n")[1:]:
        domains = "".join(f', "{name}": 1' for name in ("com.microsoft", "local") if name in text)
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 23{domains}]> {text}')
        yield model.graph.name, model.SerializeToString()


def arrays() -> Seeds:
    numbers = np.arange(6).reshape(2, 3)
    for name, array, version in [
        ("floats", numbers.astype("<f4"), 1),
        ("big_endian_fortran", np.asfortranarray(numbers.astype(">i8")), 2),
        ("scalar", np.array(True), 3),
        ("empty", np.zeros((0, 2), "<f2"), 1),
        ("untyped", numbers.astype("<u2").view("V2"), 1),
        ("bytes", np.array([b"1.5", b""]), 1),
        ("unicode", np.array([["é", "\U0001f600x"]], ">U2"), 1),
    ]:
        file = io.BytesIO()
        np.lib.format.write_array(file, array, (version, 0))
        yield name, file.getvalue()


def strings() -> Seeds:
    texts = ["-0", "+INF", "NaN", "65519.99", "4.9e-324", "18446744073709551615", ".5E+39"]
    for text in texts:
        yield "number_" + re.sub(r"\W", "", text), text.encode()


def baselines() -> Seeds:
    plan = {"kernels": 2, "casts_standalone": 1, "bytes_moved": 64, "workspace_bytes": 0}
    rounds = dict.fromkeys(["seconds", "compute", "memory", "waiting"], [0.5, 0.25] * 4)
    timed = {"name": "a/m.onnx", "inputs": "x f32[2]", "seconds": {"value": 0.4}, "rounds": rounds}
    planned = {"name": "chain", "plan": plan | {"groups": [["a", "b"], ["c"]]}}
    head = {"format": "castfuse-bench", "version": 1, "cpu": "any", "settings": {"threads": 2}}
    yield "timed", json.dumps(head | {"rows": [timed, planned]}).encode("utf-8-sig")
    yield "planned", json.dumps(head | {"planner_revision": 2, "rows": [planned]}).encode()


def gguf_files() -> Seeds:
    ramp = np.linspace(-1, 1, 64, dtype=np.float32).reshape(2, 32)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "seed.gguf")
        writer = gguf.GGUFWriter(path, "llama")
        writer.add_custom_alignment(8)
        writer.add_float32("f", 0.5)
        writer.add_array("words", ["a", "", "é"])
        writer.add_array("numbers", [1, 2])
        writer.add_array("lists", [[True], [False, True]])
        writer.add_tensor("half", ramp[:, :3].astype(np.float16))
        kind = gguf.GGMLQuantizationType.Q4_0
        writer.add_tensor("blocks", gguf.quantize(ramp, kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        yield "every_part", path.read_bytes()


def safetensors_files() -> Seeds:
    tensors = {"a": np.ones((2, 3), "f2"), "b": np.array(7), "empty": np.zeros((0, 2), bool)}
    yield "every_part", safetensors.numpy.save(tensors, {"format": "np"})


if __name__ == "__main__":
    targets = {"onnx": models, "npy": arrays, "strings": strings, "baseline": baselines}
    targets |= {"gguf": gguf_files, "safetensors": safetensors_files}
    for target, seeds in targets.items():
        folder = HERE / "seeds" / target
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in seeds():
            (folder / name).write_bytes(content)
