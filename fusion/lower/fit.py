"""Fits the polynomials of math.c, and prints their coefficients. Needs NumPy."""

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


def main() -> None:
    r = np.linspace(-0.3467, 0.3467, 600)
    fit("exp_f32", r, np.expm1(r), np.exp(-r), range(1, 7))
    fit("scaled_expm1", r, np.expm1(r) - r, 1 / np.abs(np.expm1(r)), range(2, 7))
    x = np.linspace(1e-4, 3.9, 900)
    erf, erfc = np.vectorize(math.erf)(x), np.vectorize(math.erfc)(x)
    fit("erf_f32", x, -np.log(erfc) - x, erfc / erf, range(1, 9))
    f = np.linspace(math.sqrt(0.5) - 1, math.sqrt(2) - 1, 600)
    fit("log_f32", f, np.log1p(f) - f, 1 / np.abs(np.log1p(f)), range(2, 10))


if __name__ == "__main__":
    main()
