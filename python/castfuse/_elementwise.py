"""Elementwise ops. Operands broadcast, and may be tensors, arrays or Python numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import DTypeLike

from castfuse import _core
from castfuse._arrays import choice_code, dtype_code, dtype_of_code, is_float
from castfuse._tensor import (
    CastMode,
    Operand,
    Tensor,
    as_tensor,
    cast_mode_code,
    device_among,
    is_bare_number,
    record,
)

__all__ = [
    "abs", "acos", "acosh", "add", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and",
    "bitwise_not", "bitwise_or", "bitwise_xor", "cast_e8m0", "ceil", "clip", "cos", "cosh",
    "divide", "elu", "equal", "erf", "exp", "expm1", "floor", "floor_divide", "fmod", "gelu",
    "gelu_tanh", "greater", "greater_equal", "hard_sigmoid", "isinf", "isnan", "leaky_relu",
    "left_shift", "less", "less_equal", "log", "log10", "log1p", "log2", "logical_and",
    "logical_not", "logical_or", "logical_xor", "mask_fill", "maximum", "minimum", "mish",
    "multiply", "negative", "not_equal", "pow", "promote_types", "reciprocal", "relu", "remainder",
    "right_shift", "round", "rsqrt", "sigmoid", "sign", "silu", "sin", "sinh", "softplus", "sqrt",
    "subtract", "tan", "tanh", "trunc", "trunc_divide", "where",
]  # fmt: skip

Rounding = Literal["nearest", "up", "down"]


def _describe(function: Callable[..., Tensor], name: str, result: str) -> None:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Return, for each element, {result}."


def _unary(name: str, result: str, c_name: str = "") -> Callable[[Operand], Tensor]:
    def op(x: Operand, /) -> Tensor:
        return record(c_name or name, [x])

    _describe(op, name, result)
    return op


def _binary(name: str, result: str, c_name: str = "") -> Callable[[Operand, Operand], Tensor]:
    def op(a: Operand, b: Operand, /) -> Tensor:
        return record(c_name or name, [a, b])

    _describe(op, name, result)
    return op


negative = _unary("negative", "-x", "neg")
abs = _unary("abs", "|x|")
sign = _unary("sign", "-1, 0 or 1, and NaN for NaN")
floor = _unary("floor", "the largest integer that is at most x")
ceil = _unary("ceil", "the smallest integer that is at least x")
round = _unary("round", "the nearest integer, a tie going to the even one")
trunc = _unary("trunc", "x without its fraction")
sqrt = _unary("sqrt", "the square root")
rsqrt = _unary("rsqrt", "1 / sqrt(x)")
reciprocal = _unary("reciprocal", "1 / x")
exp = _unary("exp", "e ** x")
expm1 = _unary("expm1", "exp(x) - 1, accurate near 0")
log = _unary("log", "the natural logarithm")
log1p = _unary("log1p", "log(1 + x), accurate near 0")
log2 = _unary("log2", "the logarithm to base 2")
log10 = _unary("log10", "the logarithm to base 10")
erf = _unary("erf", "the error function")
sin = _unary("sin", "the sine")
cos = _unary("cos", "the cosine")
tan = _unary("tan", "the tangent")
asin = _unary("asin", "the inverse sine")
acos = _unary("acos", "the inverse cosine")
atan = _unary("atan", "the inverse tangent")
sinh = _unary("sinh", "the hyperbolic sine")
cosh = _unary("cosh", "the hyperbolic cosine")
tanh = _unary("tanh", "the hyperbolic tangent")
asinh = _unary("asinh", "the inverse of sinh")
acosh = _unary("acosh", "the inverse of cosh")
atanh = _unary("atanh", "the inverse of tanh")
relu = _unary("relu", "maximum(x, 0)")
sigmoid = _unary("sigmoid", "1 / (1 + exp(-x))")
silu = _unary("silu", "x * sigmoid(x)")
softplus = _unary("softplus", "log(1 + exp(x))")
mish = _unary("mish", "x * tanh(softplus(x))")
gelu = _unary("gelu", "x times the normal distribution function of x")
gelu_tanh = _unary("gelu_tanh", "the approximation of GELU by tanh")
isnan = _unary("isnan", "whether x is NaN", "is_nan")
isinf = _unary("isinf", "whether x is infinite", "is_inf")
logical_not = _unary("logical_not", "x == 0")
bitwise_not = _unary("bitwise_not", "~x")

add = _binary("add", "a + b")
subtract = _binary("subtract", "a - b", "sub")
multiply = _binary("multiply", "a * b", "mul")
trunc_divide = _binary("trunc_divide", "a / b, where integers divide toward zero", "div")
remainder = _binary("remainder", "a % b, with the sign of b")
fmod = _binary("fmod", "the remainder with the sign of a")
pow = _binary("pow", "a ** b")
minimum = _binary("minimum", "the smaller, or NaN if either is")
maximum = _binary("maximum", "the larger, or NaN if either is")
atan2 = _binary("atan2", "the angle of the point (b, a)")
equal = _binary("equal", "a == b")
not_equal = _binary("not_equal", "a != b")
less = _binary("less", "a < b")
less_equal = _binary("less_equal", "a <= b")
greater = _binary("greater", "a > b")
greater_equal = _binary("greater_equal", "a >= b")
logical_and = _binary("logical_and", "whether both are nonzero")
logical_or = _binary("logical_or", "whether either is nonzero")
logical_xor = _binary("logical_xor", "whether just one is nonzero")
bitwise_and = _binary("bitwise_and", "a & b")
bitwise_or = _binary("bitwise_or", "a | b")
bitwise_xor = _binary("bitwise_xor", "a ^ b")
left_shift = _binary("left_shift", "a << b", "shift_left")
right_shift = _binary("right_shift", "a >> b", "shift_right")


def _tensors(*operands: Operand) -> list[Any]:
    """Convert arrays once, for an op that reads them several times."""
    device = device_among(operands)
    return [x if is_bare_number(x) else as_tensor(x, device) for x in operands]


def _cast(x: Any, dtype: DTypeLike) -> Any:
    return x.astype(dtype) if isinstance(x, Tensor) else float(x)


def divide(a: Operand, b: Operand, /) -> Tensor:
    """Return a / b. Two integers divide as float32."""
    a, b = _tensors(a, b)
    if not any(is_float(x.dtype) if isinstance(x, Tensor) else type(x) is float for x in (a, b)):
        a, b = _cast(a, "float32"), _cast(b, "float32")
    return trunc_divide(a, b)


def floor_divide(a: Operand, b: Operand, /) -> Tensor:
    """Return a // b, the quotient that goes with `remainder`."""
    a, b = _tensors(a, b)
    quotient = trunc_divide(a, b)
    dtype = quotient.dtype
    if not is_float(dtype):
        return quotient - not_equal(fmod(a, b), remainder(a, b)).astype(dtype)
    wide = "float64" if dtype == "float64" else "float32"
    x, y = (as_tensor(z, quotient.device).astype(dtype).astype(wide) for z in (a, b))
    # floor(x / y) would be one too high wherever the division rounds up to an integer.
    left = fmod(x, y)
    floored = round((x - left) / y) - not_equal(left, remainder(x, y)).astype(wide)
    return where(y == 0, quotient, floored.astype(dtype))


def clip(x: Operand, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Return x within the bounds that are given. NaN stays NaN."""
    return record("clamp", [x, min, max])


def where(condition: Operand, a: Operand, b: Operand) -> Tensor:
    """Return `a` where the bool `condition` holds, and `b` elsewhere."""
    return record("where", [condition, a, b])


def mask_fill(x: Operand, mask: Operand, value: Operand) -> Tensor:
    """Return x, with `value` in x's dtype where the bool `mask` holds."""
    return record("mask_fill", [x, mask, value])


def leaky_relu(x: Operand, slope: float = 0.01) -> Tensor:
    """Return x where it is positive, and slope * x elsewhere."""
    return record("leaky_relu", [x], slope)


def elu(x: Operand, alpha: float = 1.0) -> Tensor:
    """Return x where it is positive, and alpha * expm1(x) elsewhere."""
    return record("elu", [x], alpha)


def hard_sigmoid(x: Operand, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    """Return alpha * x + beta, clamped to [0, 1]."""
    return record("hard_sigmoid", [x], alpha, beta)


def cast_e8m0(x: Operand, mode: CastMode = "default", rounding: Rounding = "nearest") -> Tensor:
    """Cast to float8_e8m0fnu, the powers of two, in a chosen direction."""
    direction = choice_code("rounding", rounding, get_args(Rounding))
    return record("cast_e8m0", [x], cast_mode_code(mode), direction)


def promote_types(a: DTypeLike, b: DTypeLike) -> np.dtype[Any]:
    """Return the dtype that an op on the two works in."""
    return dtype_of_code(_core.promote(dtype_code(a), dtype_code(b)))
