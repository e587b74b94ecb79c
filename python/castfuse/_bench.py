"""Benchmarks, baselines and the regression gate."""

import json
import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from castfuse import _core
from castfuse._function import recorded_call
from castfuse._session import InferenceSession
from castfuse._tensor import Tensor, device_among
from castfuse.errors import ArgumentError

__all__ = ["BenchReport", "bench"]

Subject = InferenceSession | Callable[..., Any]


@dataclass(frozen=True, repr=False)
class BenchReport:
    """What `bench` found. It prints as the command's table, and is true if it passed.

    Attributes:
        passed: False on a regression, or without an answer under `fail_if_inconclusive`.
        verdict: "faster", "ok", "inconclusive" or "regression"; None if nothing was compared.
        rows: The rows of the command's JSON: the subject's, and then any reference's.
        text: The table.
        markdown: The same in Markdown.
        json: The whole report.
    """

    passed: bool
    verdict: str | None
    rows: list[dict[str, Any]]
    text: str
    markdown: str
    json: str

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.text


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, (tuple, list)):
        return [tensor for item in value for tensor in _tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def _name_of(subject: Subject) -> str:
    is_model = isinstance(subject, InferenceSession)
    return "model" if is_model else getattr(subject, "__name__", "call")


def _contender(name: str, subject: Subject, args: tuple[Any, ...]) -> "_core._Contender":
    if isinstance(subject, InferenceSession):
        if len(args) != 1 or not isinstance(args[0], Mapping):
            raise ArgumentError("bench: a session takes one argument, its input feed")
        return name, subject, subject._as_handles(args[0]), None, subject.device._handle
    if not callable(subject):
        raise TypeError(f"bench takes a session or something to call, not {type(subject)}")

    def call() -> None:
        # A lazy result would have only its recording timed.
        if tensors := _tensors_in(subject(*args)):
            _core.evaluate(tuple(tensor._handle for tensor in tensors))

    device = device_among(_tensors_in(args))._handle
    recorded = recorded_call(subject, args)
    if recorded is None:
        return name, None, (), call, device
    recording, inputs = recorded
    # The plan alone would copy the state that a real call updates in place.
    timed = call if recording.donated else None
    return name, recording.plan, tuple(x._handle for x in inputs), timed, device


def _path(role: str, path: str | os.PathLike[str] | None) -> bytes:
    if path is not None and not os.fspath(path):
        raise ArgumentError(f"bench: {role} is an empty path")
    return b"" if path is None else os.fsencode(path)


def bench(
    subject: Subject,
    /,
    *args: Any,
    baseline: str | os.PathLike[str] | None = None,
    save: str | os.PathLike[str] | None = None,
    against: Subject | tuple[Any, ...] | None = None,
    threshold: float = 0.1,
    fail_if_inconclusive: bool = False,
    plan_only: bool = False,
    seconds: float = 2.0,
    budget_seconds: float = 0.0,
    streams: int = 0,
    name: str | None = None,
) -> BenchReport:
    """Measure a subject, and judge it against a baseline or another subject.

    Args:
        subject: A session, or a function that `castfuse.function` decorates. Any other callable
            has no plan, and is only timed.
        args: A session's input feed, or the arguments of a call.
        baseline: A file to compare with.
        save: A file to write a baseline to. If it is `baseline`, a failed gate leaves it as it is.
        against: A subject to time turn by turn with this one, and to compare outputs with. It
            takes the same arguments, unless it comes in a tuple with its own after it.
        threshold: 0.1 makes it a regression to be surely over 10% slower.
        fail_if_inconclusive: Pass only if the subject is surely within the threshold.
        plan_only: Take the plan metrics, and time nothing.
        seconds: How long to time each subject at first.
        budget_seconds: How long a measurement may go on while noise hides its verdict. With 0,
            eight times as long as it took at first.
        streams: Also measure the throughput of so many threads that call at once.
        name: Of the row in a baseline. By default, the function's.
    """
    if fail_if_inconclusive and baseline is None and against is None:
        raise ArgumentError("bench: fail_if_inconclusive needs baseline or against")
    name = _name_of(subject) if name is None else name
    reference = None
    if against is not None:
        other, *other_args = against if isinstance(against, tuple) else (against, *args)
        reference = _contender(f"{_name_of(other)} (reference)", other, tuple(other_args))
    paths = _path("baseline", baseline), _path("save", save)
    options = seconds, budget_seconds, threshold, fail_if_inconclusive, plan_only, streams, *paths
    passed, text, markdown, document, cautions = _core.bench(
        options, _contender(name, subject, args), reference
    )
    for line in cautions.splitlines():
        warnings.warn(line.removeprefix("warning: "), RuntimeWarning, stacklevel=2)
    rows = json.loads(document)["rows"]
    verdict = rows[0].get("comparison", {}).get("verdict")
    return BenchReport(passed, verdict, rows, text, markdown, document)
