"""Showing a graph and its plan."""

from castfuse import _core
from castfuse._tensor import Tensor

__all__ = ["dump"]


def dump(
    *tensors: Tensor,
    format: str = "text",
    node: str | None = None,
    profile_seconds: float = 0.0,
    ir: bool = False,
    assembly: bool = False,
) -> str:
    """Show how `evaluate` would compute the tensors, and leave them unevaluated.

    Args:
        format: "text", "json", "html", "dot", "trace", or "svg", which needs Graphviz.
        node: Show only the nodes of this label, their neighbours and their kernels.
        profile_seconds: Run the plan for about this long, and add each kernel's time.
        ir: Add each kernel's IR.
        assembly: Add each compiled kernel's machine code.
    """
    handles = tuple(tensor._handle for tensor in tensors)
    return _core.dump(handles, (format, node, profile_seconds, ir, assembly))
