"""Where the time of a run goes."""

from collections.abc import Callable
from typing import Any

from castfuse import _core
from castfuse._tensor import Tensor, evaluate

__all__ = ["profile"]


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (tuple, list)):
        return [tensor for item in value for tensor in _tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def profile(
    work: Callable[..., Any],
    /,
    *args: Any,
    format: str = "text",
    seconds: float = 0.0,
    rows: int = 10,
) -> str:
    """Call `work(*args)` many times, and show where the time of one call goes.

    It covers whatever the call computes on this thread: lazy tensors, functions and sessions.
    Tensors that it returns are evaluated. Python's own time is between kernels.

    Args:
        work: It should do the same at each call.
        *args: Its arguments.
        format: "text", "json", "html", or "trace", a timeline for Perfetto.
        seconds: Repeat the call for about this long. 0 means a second, or up to eight where a
            call is slow.
        rows: How many kernels the text ranks.
    """
    return _core.profile(lambda: evaluate(*_tensors_in(work(*args))), format, seconds, rows)
