"""Exports the models that bench.peers.models times: python -m bench.peers.export FOLDER [NAME...]

It needs torch, transformers, onnxscript and onnxruntime, downloads nothing, and writes 1.8 GB. Each
model gets a folder in the layout of ONNX's tests, with PyTorch's f32 result as the expected one.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import ml_dtypes
import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic, quantize_static
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.onnx_model import OnnxModel

from .architectures import (
    Architecture,
    Feeds,
    bert,
    gpt2,
    llama,
    mobilenet,
    resnet18,
    resnet50,
    vit,
    whisper,
)


def convert_to_f16(path: Path) -> None:
    model = OnnxModel(onnx.load(path))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    model.save_model_to_file(str(path))


def quantize_to_int8(path: Path) -> None:
    quantize_dynamic(path, path, weight_type=QuantType.QInt8)


def quantize_statically(path: Path) -> None:
    """For a model of images, calibrated on noise like that which it is timed on."""
    samples = ({"pixel_values": torch.randn(1, 3, 224, 224).numpy()} for _ in range(2))
    reader = SimpleNamespace(get_next=lambda: next(samples, None))
    quantize_static(path, path, reader, per_channel=True, activation_type=QuantType.QUInt8)


def quantize_to_4_bits(path: Path) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(path), block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


class Recipe(NamedTuple):
    architecture: Callable[[], Architecture]
    dtype: torch.dtype
    opset: int  # From 18 on by PyTorch's newer exporter, and below that by TorchScript.
    afterwards: Callable[[Path], None] | None = None


RECIPES = {
    "bert_bf16": Recipe(bert, torch.bfloat16, 20),
    "bert_f32": Recipe(bert, torch.float32, 14),
    "bert_converted": Recipe(bert, torch.float32, 14, convert_to_f16),
    "bert_int8": Recipe(bert, torch.float32, 14, quantize_to_int8),
    "gpt2_f32": Recipe(gpt2, torch.float32, 18),
    "gpt2_f16": Recipe(gpt2, torch.float16, 17),
    "llama_bf16": Recipe(llama, torch.bfloat16, 20),
    "llama_f32": Recipe(llama, torch.float32, 20),
    "llama_f16": Recipe(llama, torch.float16, 17),
    "llama_4bit": Recipe(llama, torch.float32, 20, quantize_to_4_bits),
    "mobilenet_f32": Recipe(mobilenet, torch.float32, 17),
    "mobilenet_int8": Recipe(mobilenet, torch.float32, 17, quantize_statically),
    "resnet18_f32": Recipe(resnet18, torch.float32, 17),
    "resnet18_f16": Recipe(resnet18, torch.float16, 17),
    "resnet50_f32": Recipe(resnet50, torch.float32, 17),
    "resnet50_int8": Recipe(resnet50, torch.float32, 17, quantize_statically),
    "vit_f32": Recipe(vit, torch.float32, 17),
    "whisper_f16": Recipe(whisper, torch.float16, 20),
}


class Flat(torch.nn.Module):  # type: ignore[misc]
    """Takes and gives plain lists of tensors, as the exporters want."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.model, self.call = architecture.model, architecture.call
        self.names = list(architecture.small)

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.call(self.model, dict(zip(self.names, inputs, strict=True))))


def prepare_weights(model: Any, dtype: torch.dtype) -> None:
    for weight in model.parameters():
        if weight.ndim == 1:  # An exporter would drop biases of 0 and scales of 1.
            weight.add_(torch.randn_like(weight) / 10)
        weight.data = weight.data.to(dtype)  # Rotary tables are buffers, and stay in f32.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.to(dtype)


def as_dtype(feeds: Feeds, dtype: torch.dtype) -> Feeds:
    return {name: x.to(dtype) if x.is_floating_point() else x for name, x in feeds.items()}


def write_model(flat: Flat, architecture: Architecture, recipe: Recipe, path: Path) -> None:
    axes = architecture.free_axes
    options: dict[str, Any] = {"dynamo": False, "dynamic_axes": axes}
    if recipe.opset >= 18:
        options = {"dynamic_shapes": (tuple(map(axes.get, flat.names)),), "external_data": False}
    elif recipe.dtype != torch.float32:  # TorchScript mistypes fused attention in 16 bits.
        flat.model.set_attn_implementation("eager")
    torch.onnx.export(
        flat,
        tuple(as_dtype(architecture.large, recipe.dtype).values()),
        path,
        input_names=flat.names,
        output_names=architecture.outputs,
        opset_version=recipe.opset,
        verbose=False,
        **options,
    )
    if recipe.afterwards:
        recipe.afterwards(path)


def write_tensors(folder: Path, kind: str, tensors: Feeds) -> None:
    folder.mkdir(exist_ok=True)
    for index, (name, x) in enumerate(tensors.items()):
        is_bf16 = x.dtype == torch.bfloat16
        array = x.float().numpy().astype(ml_dtypes.bfloat16) if is_bf16 else x.numpy()
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), folder / f"{kind}_{index}.pb")


def export(recipe: Recipe, folder: Path) -> None:
    torch.manual_seed(0)
    architecture = recipe.architecture()
    prepare_weights(architecture.model, recipe.dtype)
    flat = Flat(architecture).eval()
    folder.mkdir(parents=True, exist_ok=True)
    write_model(flat, architecture, recipe, folder / "model.onnx")
    flat.float()
    for index, feeds in enumerate((architecture.small, architecture.large)):
        inputs = as_dtype(feeds, recipe.dtype)
        expected = flat(*as_dtype(inputs, torch.float32).values())[0]
        data_set = folder / f"test_data_set_{index}"
        write_tensors(data_set, "input", inputs)
        write_tensors(data_set, "output", {architecture.outputs[0]: expected})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.peers.export", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="name", help=", ".join(RECIPES))
    options = parser.parse_args()
    if unknown := set(options.names) - set(RECIPES):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    with torch.no_grad():
        for name in options.names or RECIPES:
            print(name, flush=True)
            export(RECIPES[name], options.folder / name)


if __name__ == "__main__":
    main()
