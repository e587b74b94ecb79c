"""Finding where half precision breaks a model."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from castfuse import _core
from castfuse._arrays import dtype_code
from castfuse._options import SessionOptions
from castfuse._session import InferenceSession
from castfuse._tensor import Tensor

__all__ = ["DriftFinding", "DriftNode", "DriftOutput", "DriftReport", "drift"]

_Entry = TypeVar("_Entry", "DriftNode", "DriftFinding", "DriftOutput")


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
    # A tensor may be on another device than the session that runs.
    feeds = {k: np.asarray(v) if isinstance(v, Tensor) else v for k, v in input_feed.items()}
    handles = session._as_handles(feeds)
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
