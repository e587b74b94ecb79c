"""OpenVINO by its C library, since conda-forge's plugin comes without the Python module."""

import ctypes as c
import ctypes.util
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from .chains import Array


class Inference:
    """Keeps its input and output buffers between runs, which is OpenVINO's fastest way."""

    def __init__(self, model: bytes, threads: int) -> None:
        homes = Path(sysconfig.get_path("platlib"), "openvino/libs"), Path(sys.prefix, "lib")
        beside = [path for home in homes for path in home.glob("libopenvino_c.so*")]
        found = str(beside[0]) if beside else ctypes.util.find_library("openvino_c")
        if not found:
            raise ImportError("libopenvino_c is not installed")
        self._ov = c.CDLL(found)
        self._ov.ov_get_last_err_msg.restype = c.c_char_p
        # By default it would compute f32 in bf16 where the CPU can.
        hints = {"EXECUTION_MODE_HINT": "ACCURACY", "INFERENCE_NUM_THREADS": str(threads)}
        words = [word.encode() for pair in hints.items() for word in pair]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "chain.onnx"
            path.write_bytes(model)
            arguments = self._get("core_create"), bytes(path), b"CPU", c.c_size_t(len(words))
            compiled = self._get("core_compile_model_from_file", *arguments, trailing=words)
        self._request = self._get("compiled_model_create_infer_request", compiled)

    def _check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self._ov.ov_get_last_err_msg().decode())

    def _get(self, name: str, *arguments: Any, trailing: Any = ()) -> c.c_void_p:
        handle = c.c_void_p()
        self._check(self._ov[f"ov_{name}"](*arguments, c.byref(handle), *trailing))
        return handle

    def buffer(self, role: str, index: int, like: Array) -> Array:
        name = f"infer_request_get_{role}_tensor_by_index"
        start = self._get("tensor_data", self._get(name, self._request, c.c_size_t(index)))
        raw = np.ctypeslib.as_array(c.cast(start, c.POINTER(c.c_uint8)), (like.nbytes,))
        return raw.view(like.dtype).reshape(like.shape)

    def run(self) -> None:
        self._check(self._ov.ov_infer_request_infer(self._request))
