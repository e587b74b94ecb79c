"""Fits the polynomials of the float functions, and prints their constants. Needs NumPy."""

import decimal
import math

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def minimax(basis: Array, target: Array) -> Array:
    """Lawson's iteration: least squares, with weight moving to the points of largest error."""
    scale = np.linalg.norm(basis, axis=0)
    emphasis = np.ones(len(target))
    for _ in range(200):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis / scale * root[:, None], target * root, rcond=None)[0]
        emphasis *= np.abs(basis / scale @ solution - target) + 1e-30
        emphasis /= np.max(emphasis)
    return np.asarray(solution / scale)


def fit(name: str, x: Array, target: Array, weight: Array, powers: range) -> None:
    """Rounds one coefficient to f32 at a time, so that the later ones make up for it."""
    basis = np.stack([x**power * weight for power in powers], axis=1)
    rest = target * weight
    coefficients = []
    for column in range(len(powers)):
        coefficients.append(float(np.float32(minimax(basis[:, column:], rest)[0])))
        rest = rest - coefficients[-1] * basis[:, column]
    print(f"{name}: off by {np.abs(rest).max() * 2**24:.2f} / 2^24")
    print("   ", ", ".join(f"{c:.9g}" for c in coefficients))


def fit_wide(name: str, x: Array, target: Array, weight: Array, powers: range) -> None:
    """For a polynomial that is evaluated in f64, where rounding its coefficients costs nothing."""
    basis = np.stack([x**power * weight for power in powers], axis=1)
    coefficients = minimax(basis, target * weight)
    print(
        f"{name}: off by {np.abs(basis @ coefficients - target * weight).max() * 2**24:.5f} / 2^24"
    )
    print("   ", ", ".join(f"{c:.14g}" for c in coefficients))


def print_bands() -> None:
    """1 / pi as two f64, less the part that any f32 from `start` up makes an even number of."""
    decimal.getcontext().prec = 100
    pi = decimal.Decimal(3)
    for _ in range(5):  # x + sin(x) triples the right digits of pi.
        pi += sum((-1) ** k * pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(60))
    print("half_turns_of:")
    for start in (0, 50, 76, 102):
        rest = (1 / pi).remainder_near(decimal.Decimal(2) ** (24 - start))
        low = float(rest - decimal.Decimal(float(rest)))
        stray = abs(low) * 2.0 ** max(start + 26, 50)
        print(f"    {{0x1p{start}, {float(rest).hex()}, {low.hex()}}}, strays by {stray:.3f}")


def main() -> None:
    r = np.linspace(-0.3467, 0.3467, 600)
    fit("scaled_exp", r, np.expm1(r), np.exp(-r), range(1, 7))
    fit("small_expm1", r, np.expm1(r) - r, 1 / np.abs(np.expm1(r)), range(2, 7))
    x = np.linspace(1e-4, 3.9, 900)
    erf, erfc = np.vectorize(math.erf)(x), np.vectorize(math.erfc)(x)
    fit("erf_f32", x, -np.log(erfc) - x, erfc / erf, range(1, 9))
    f = np.linspace(math.sqrt(0.5) - 1, math.sqrt(2) - 1, 600)
    fit("log_of_parts", f, np.log1p(f) - f, 1 / np.abs(np.log1p(f)), range(2, 10))
    x = np.linspace(1e-3, 1, 600)
    fit("sinh_f32", x, np.sinh(x) - x, 1 / np.sinh(x), range(3, 11, 2))
    fit("first_quadrant", x, np.arctan(x) - x, 1 / np.arctan(x), range(3, 19, 2))
    x = np.linspace(1e-3, 0.5, 600)
    fit("folded_asin", x, np.arcsin(x) - x, 1 / np.arcsin(x), range(3, 13, 2))

    r = np.linspace(-0.5, 0.5, 600)
    fit_wide("wide_exp2", r, np.exp2(r) - 1, np.exp2(-r), range(1, 7))
    s = np.linspace(1e-3, 3 - 2 * math.sqrt(2), 600)
    logarithm = 2 * np.arctanh(s) / math.log(2)
    fit_wide("wide_log2", s, logarithm, 1 / logarithm, range(1, 11, 2))
    r = np.linspace(1e-3, 0.527, 600)
    fit_wide("sin_of_half_turns", r, np.sin(np.pi * r), 1 / np.sin(np.pi * r), range(1, 11, 2))
    print_bands()


if __name__ == "__main__":
    main()
