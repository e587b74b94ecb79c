"""Writes GGUF files with the gguf package."""

import gguf
import numpy as np

Kind = gguf.GGMLQuantizationType

# Where a block has its f16 scales, for the formats that the package can only dequantise.
SCALES_AT = {"q2_k": [80, 82], "q3_k": [108], "q4_k": [0, 2], "q5_k": [0, 2], "q6_k": [208]}
SCALES_AT |= {"iq4_nl": [0], "iq4_xs": [0]}


def stored_as(values, name, rng):
    """`values` in that format; or for some formats, random blocks of about their size."""
    kind = Kind[name.upper()]
    if name not in SCALES_AT:
        return gguf.quantize(values.astype(np.float32), kind)
    length, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = rng.integers(256, size=(values.size // length, size), dtype=np.uint8)

    def with_scales(scale):
        for at in SCALES_AT[name]:
            # An offset that is larger than the scale centres the values.
            factor = 1 if at == SCALES_AT[name][0] else {"q2_k": 1.5, "q4_k": 7.5}.get(name, 15.5)
            blocks[:, at : at + 2] = np.array([scale * factor], np.float16).view(np.uint8)
        return blocks.reshape(*values.shape[:-1], -1)

    return with_scales(values.std() / gguf.dequantize(with_scales(1), kind).std())


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
