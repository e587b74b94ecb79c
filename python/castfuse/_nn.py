"""Layers of neural networks. nn.h states each one's shapes and errors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias, get_args

from castfuse._arrays import choice_code
from castfuse._reductions import Indexed
from castfuse._tensor import Operand, Tensor, record, record_along, record_in_order
from castfuse.errors import ArgumentError

__all__ = [
    "Recurrent", "Stateful", "activate", "causal_conv", "gate", "group_norm", "instance_norm",
    "linear_attention", "log_cumsum_exp", "recurrent", "rotary_embedding", "route",
]  # fmt: skip

Cell = Literal["rnn", "gru", "lstm"]
Activation: TypeAlias = str | tuple[str, float] | tuple[str, float, float]

# Each cf_activation_kind in order, with its number of parameters.
_ACTIVATIONS = {
    "relu": 0, "tanh": 0, "sigmoid": 0, "softplus": 0, "softsign": 0, "mish": 0, "hard_swish": 0,
    "gelu": 0, "gelu_tanh": 0, "swish": 1, "leaky_relu": 1, "thresholded_relu": 1, "elu": 1,
    "celu": 1, "selu": 2, "hard_sigmoid": 2, "affine": 2, "scaled_tanh": 2, "shrink": 2, "clip": 2,
}  # fmt: skip


def _activation(name: str, *parameters: float) -> tuple[int, float, float]:
    kind = choice_code("the activation", name, tuple(_ACTIVATIONS))
    if len(parameters) != _ACTIVATIONS[name]:
        raise ArgumentError(f"{name} takes {_ACTIVATIONS[name]} parameters, not {len(parameters)}")
    a, b, *_ = (*parameters, 0.0, 0.0)
    return kind, a, b


def activate(x: Operand, name: str, *parameters: float) -> Tensor:
    """Apply an activation by its name, such as "softsign", or "selu" with its two parameters."""
    return record("activate", [x], *_activation(name, *parameters))


def gate(x: Operand, by: Operand, name: str, *parameters: float) -> Tensor:
    """Return x times the activation of `by`: with "swish" and 1, that is SwiGLU."""
    return record("gate", [x, by], *_activation(name, *parameters))


def log_cumsum_exp(x: Operand, axis: int = -1) -> Tensor:
    """Return log(cumsum(exp(x))), with no overflow or underflow on the way."""
    return record("log_cumsum_exp", [x], axis)


def route(
    logits: Operand, k: int, weights: Operand | None = None, *, normalize: bool = False
) -> Indexed:
    """Return the shares and the positions of each token's `k` best experts.

    The shares come from `weights`, or else from the softmax of the logits, [tokens, experts].
    """
    return Indexed(*record_in_order("route", [logits, weights], k, bool(normalize)))


def group_norm(
    x: Operand,
    groups: int,
    scale: Operand | None = None,
    bias: Operand | None = None,
    epsilon: float = 1e-5,
) -> Tensor:
    """Normalise each group of channels of [batch, channels, ...], and scale each channel."""
    return record_along("group_norm", x, groups, [scale, bias], epsilon)


def instance_norm(
    x: Operand, scale: Operand | None = None, bias: Operand | None = None, epsilon: float = 1e-5
) -> Tensor:
    """Return `group_norm` with a group for each channel."""
    return record("instance_norm", [x, scale, bias], epsilon)


def rotary_embedding(
    x: Operand, cosines: Operand, sines: Operand, *, interleaved: bool = False
) -> Tensor:
    """Rotate pairs at the front of [batch, heads, positions, d] by angles of [positions, pairs].

    The angles may have a batch axis too. Pair i is the elements i and pairs + i, or with
    `interleaved` 2i and 2i + 1.
    """
    return record("rotary_embedding", [x, cosines, sines], bool(interleaved))


class Stateful(NamedTuple):
    """A layer's outputs, the state for its next call, and the state after each step."""

    outputs: Tensor
    state: Tensor
    states: Tensor


def causal_conv(
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    *,
    state: Operand | None = None,
    dilation: int = 1,
) -> Stateful:
    """Convolve each channel of [batch, channels, time], after `state`, with its row of taps."""
    return Stateful(*record_in_order("causal_conv", [x, weights, bias, state], dilation))


def linear_attention(
    q: Operand,
    k: Operand,
    v: Operand,
    *,
    decay: Operand | None = None,
    rate: Operand | None = None,
    state: Operand | None = None,
    scale: float | None = None,
) -> Stateful:
    """Attend over [batch, heads, time, d] through a matrix for each head.

    `decay` is the log of what each step keeps of it, and `rate` makes its update the delta rule.
    """
    factor = math.nan if scale is None else scale
    return Stateful(*record_in_order("linear_attention", [q, k, v, decay, rate, state], factor))


class Recurrent(NamedTuple):
    """The state after each step, the last one, and an LSTM's last cell state."""

    outputs: Tensor
    state: Tensor
    memory: Tensor


def recurrent(
    cell: Cell,
    x: Operand,
    weights: Operand,
    recurrence: Operand,
    bias: Operand | None = None,
    *,
    state: Operand | None = None,
    memory: Operand | None = None,
    lengths: Operand | None = None,
    peepholes: Operand | None = None,
    activations: Sequence[Activation] | None = None,
    clip: float = 0,
    reverse: bool = False,
    linear_before_reset: bool = False,
    coupled_forget: bool = False,
    weight_scale: Operand | None = None,
    weight_zero: Operand | None = None,
    recurrence_scale: Operand | None = None,
    recurrence_zero: Operand | None = None,
) -> Recurrent:
    """Run one direction of a recurrent layer over [time, batch, features].

    `weights` is [features, gates * hidden], `recurrence` [hidden, gates * hidden], and `bias` both
    of theirs end to end. The gates are in ONNX's order: update, reset and candidate for a GRU, and
    input, output, forget and candidate for an LSTM. An activation is a name, or a tuple of a name
    and its parameters.
    """
    code = choice_code("cell", cell, get_args(Cell))
    chosen = [_activation(f) if isinstance(f, str) else _activation(*f) for f in activations or ()]
    if activations is not None and len(chosen) != code + 1:
        raise ArgumentError(f"{cell} takes {code + 1} activations, not {len(chosen)}")
    results = record_in_order(
        "recurrent",
        code,
        [x, weights, recurrence, bias, state, memory, lengths, peepholes],
        tuple(chosen),
        clip,
        *map(bool, (reverse, linear_before_reset, coupled_forget)),
        [weight_scale, weight_zero, recurrence_scale, recurrence_zero],
    )
    return Recurrent(*results)
