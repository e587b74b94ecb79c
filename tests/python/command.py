"""Runs the castfuse command, on models in ONNX's text syntax."""

import json
import os
import pty
import subprocess
from pathlib import Path

import onnx
import onnx.parser

COMMAND = os.path.abspath(
    os.environ.get("CASTFUSE_CLI", Path(__file__).parents[2] / "build/castfuse")
)
# The tests say what they expect of each setting, whatever the caller's environment holds.
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith(("CASTFUSE_", "NO_COLOR"))}

CHAIN = """(float16[batch, 64] x, float[64] bias) => (float16[batch, 64] y) {
    wide = Cast<to=1>(x)  biased = Add(wide, bias)  squashed = Tanh(biased)
    y = Cast<to=10>(squashed) }"""


def save_model(path, graph=CHAIN, names=None, opset=21):
    """A node is named after its first output, unless `names` says otherwise."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> tiny {graph}')
    for node in model.graph.node:
        node.name = (names or {}).get(node.output[0], node.output[0])
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def castfuse(*arguments, status=0, env=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    done = subprocess.run(
        [COMMAND, *map(str, arguments)], env=ENVIRONMENT | (env or {}), timeout=60, **options
    )
    assert done.returncode == status, f"{done.stdout}\n{done.stderr}"
    return done


def as_json(*arguments, **options):
    return json.loads(castfuse(*arguments, "--format", "json", **options).stdout)


def refusal(*arguments, **options):
    """The message of a run that must end with status 2."""
    return castfuse(*arguments, status=2, **options).stderr


def on_terminal(stream, *arguments, env=None):
    """What the command writes when `stream` is a terminal. It must fit the terminal's buffer."""
    ours, its = pty.openpty()
    castfuse(*arguments, env={"TERM": "xterm"} | (env or {}), **{stream: its})
    text = os.read(ours, 1 << 16)
    os.close(its)
    os.close(ours)
    return text.decode()
