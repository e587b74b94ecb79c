"""Finding where half precision or quantisation breaks a model."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from castfuse import _core
from castfuse._arrays import dtype_code
from castfuse._options import SessionOptions
from castfuse._session import InferenceSession
from castfuse._tensor import Tensor

__all__ = [
    "ComparedLayer",
    "ComparedOutput",
    "Comparison",
    "DriftFinding",
    "DriftNode",
    "DriftOutput",
    "DriftReport",
    "drift",
    "drift_against",
]

_Entry = TypeVar(
    "_Entry", "DriftNode", "DriftFinding", "DriftOutput", "ComparedLayer", "ComparedOutput"
)


@dataclass(frozen=True)
class DriftNode:
    """A node's figures. Errors are relative, in the L2 norm.

    Attributes:
        added_error: The error that the node makes itself, and `cause` says how.
        drift: The error of its output, with all that it inherits.
        largest: Its largest magnitude in wide precision, masks aside.
        flushed: How many elements it rounds to zero.
    """

    node: str
    op: str
    dtype: str
    added_error: float
    drift: float
    cause: Literal["rounding", "underflow", "cancellation", "sensitivity"]
    largest: float
    flushed: int


@dataclass(frozen=True)
class DriftFinding(DriftNode):
    """A node that breaks in half precision. A loss of precision has no `count` and what follows.

    Attributes:
        count: How many of the `size` elements become infinite or NaN.
        index: The row-major position of the one that is largest in wide precision.
        value: What that one is in wide precision.
    """

    kind: Literal["overflow", "nan", "precision"]
    count: int | None = None
    size: int | None = None
    index: int | None = None
    value: float | None = None


@dataclass(frozen=True)
class DriftOutput:
    """An output of the model.

    Attributes:
        drift: Its relative error, or None if the two runs share it.
        broken: How many elements are infinite or NaN in half precision alone.
    """

    name: str
    drift: float | None
    broken: int


@dataclass(frozen=True, repr=False)
class DriftReport:
    """What `drift` found. It prints as `castfuse drift` does.

    Attributes:
        findings: Overflows and NaNs in the order in which they happen, then losses of precision.
        nodes: Every node that was compared, by the error that it adds.
        keep_in_f32: The names of the nodes that should not be computed in half precision.
        json: The report as `castfuse drift --format json` writes it.
    """

    findings: list[DriftFinding]
    nodes: list[DriftNode]
    outputs: list[DriftOutput]
    keep_in_f32: list[str]
    json: str
    _text: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text.rstrip("\n")


@dataclass(frozen=True)
class ComparedLayer:
    """A layer's figures against the reference. An error is infinite if a value breaks.

    Attributes:
        node: The reference's node, which gives `value`. For an input, `op` is None.
        part: "node" for its weights and arithmetic, or "value" for the quantising of its result.
        added_error: The error of the outputs when this layer alone is the model's.
        local_error: The error of its own result, on the reference's inputs.
        drift: The error of its result in a run of the whole model.
        range: The reference's least and greatest values.
        step: The scale that its result is quantised with, and `limits` what that can hold.
    """

    node: str
    op: str | None
    value: str
    part: Literal["node", "value"]
    added_error: float
    local_error: float
    drift: float
    cause: Literal["clipping", "coarse steps", "overflow", "rounding", "difference"]
    range: list[float]
    step: float | None
    limits: list[float] | None


@dataclass(frozen=True)
class ComparedOutput:
    """An output's relative error against the reference's, and their cosine, over all samples."""

    name: str
    drift: float
    cosine: float


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `drift_against` found. It prints as `castfuse drift --against` does.

    Attributes:
        layers: Every layer, by the error that it adds to the outputs.
        keep_in_f32: For ONNX Runtime's `nodes_to_exclude` or `node_block_list`.
        kept_weights: The share of the reference's weights that those nodes read.
        expected_drift: That of the worst output, once they are left in f32.
        json: The report as the command's `--format json` writes it.
    """

    within_tolerance: bool
    outputs: list[ComparedOutput]
    layers: list[ComparedLayer]
    keep_in_f32: list[str]
    kept_weights: float
    expected_drift: float
    json: str
    _text: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text.rstrip("\n")


def _entries(kind: type[_Entry], items: list[dict[str, Any]]) -> list[_Entry]:
    names = {member.name for member in fields(kind)}
    return [kind(**{key: item[key] for key in names & item.keys()}) for item in items]


def _exact_session(
    model: InferenceSession | str | os.PathLike[str] | bytes,
) -> InferenceSession:
    options = SessionOptions()
    if isinstance(model, InferenceSession):
        if model.device.precision == "exact":
            return model
        options = model.get_session_options()
        model = model._source
    options.precision = "exact"
    return InferenceSession(model, options)


def _handles(
    session: InferenceSession, input_feed: Mapping[str, Any]
) -> "tuple[_core.TensorHandle | None, ...]":
    # A tensor may be on another device than the session that runs.
    feeds = {k: np.asarray(v) if isinstance(v, Tensor) else v for k, v in input_feed.items()}
    return session._as_handles(feeds)


def _short_name(dtype: DTypeLike | None) -> str:
    if isinstance(dtype, str) and dtype in ("f16", "bf16"):  # To NumPy, "f16" has 16 bytes.
        return dtype
    return "f32" if dtype is None else _core.dtypes[dtype_code(dtype)][0]


def drift(
    model: InferenceSession | str | os.PathLike[str] | bytes,
    input_feed: Mapping[str, Any],
    *,
    as_dtype: DTypeLike | None = None,
    tolerance: float = 0.05,
    top: int = 10,
) -> DriftReport:
    """Run a model in exact and in wide precision, and find the nodes at which they part.

    Args:
        model: A session, or a model's path or bytes.
        input_feed: As for `InferenceSession.run`, but with no sequence.
        as_dtype: Treat every f32 tensor as if the model had been converted to float16 or bfloat16.
            The command's "f16" and "bf16" mean the same.
        tolerance: The relative error that one node may add.
        top: How many nodes the printed ranking shows.
    """
    session = _exact_session(model)
    handles = _handles(session, input_feed)
    text, document = _core.session_drift(session, handles, _short_name(as_dtype), tolerance, top)
    report = json.loads(document)
    for finding in report["findings"]:
        if "value" in finding:  # JSON spells an infinity as a string.
            finding["value"] = float(finding["value"])
    return DriftReport(
        _entries(DriftFinding, report["findings"]),
        _entries(DriftNode, report["nodes"]),
        _entries(DriftOutput, report["outputs"]),
        report["keep_in_f32"],
        document,
        text,
    )


def _with_numbers(entry: dict[str, Any]) -> dict[str, Any]:
    """JSON spells an infinity as a string."""
    errors = entry.keys() & {"added_error", "local_error", "drift", "expected_drift"}
    return entry | {key: float(entry[key]) for key in errors}


def drift_against(
    model: InferenceSession | str | os.PathLike[str] | bytes,
    reference: InferenceSession | str | os.PathLike[str] | bytes,
    samples: Mapping[str, Any] | Iterable[Mapping[str, Any]],
    *,
    tolerance: float = 0.1,
    top: int = 10,
) -> Comparison:
    """Compare a quantised or converted model with its original, layer by layer.

    Args:
        model: A session, or a model's path or bytes.
        reference: The same, for the model that it was made from.
        samples: One feed or several, as for `InferenceSession.run` but with no sequence. Floats
            are cast to the dtype that each model declares.
        tolerance: The relative error that an output may have.
        top: How many layers the printed ranking shows.
    """
    session, original = _exact_session(model), _exact_session(reference)
    feeds = [samples] if isinstance(samples, Mapping) else list(samples)
    handles = tuple(handle for feed in feeds for handle in _handles(session, feed))
    text, document = _core.session_drift_against(
        session, original, handles, len(feeds), tolerance, top
    )
    report = json.loads(document, object_hook=_with_numbers)
    return Comparison(
        report["within_tolerance"],
        _entries(ComparedOutput, report["outputs"]),
        _entries(ComparedLayer, report["layers"]),
        report["keep_in_f32"],
        report["kept_weights"],
        report["expected_drift"],
        document,
        text,
    )
