"""Compositions keep a tiny result to its own precision, against exact decimal arithmetic."""

import decimal
from decimal import Decimal

import numpy as np
import pytest

import castfuse as cf
from single_node import Node

FLOATS = pytest.mark.parametrize("dtype", [np.float32, np.float64])
ROWS = [[0, -20, -30], [-80, 0, -np.inf], [-50, -50, 0], [0, 0, -40], [0, -1e-9, -3], [0, 0, 0]]


@pytest.fixture(autouse=True)
def many_digits():
    with decimal.localcontext() as context:
        context.prec = 150
        yield


def exact(x):
    return Decimal(float(x))


def log_sum_exp(row):
    return sum(exact(x).exp() for x in row).ln()


def assert_within_ulps(got, want, ulps):
    got = np.asarray(got)
    np.testing.assert_allclose(got, np.array(want, float), ulps * np.finfo(got.dtype).eps, 0)


@FLOATS
@pytest.mark.parametrize("offset", [0, 64])
def test_log_softmax(dtype, offset):
    rows = np.array(ROWS, dtype) + offset
    want = [[exact(x) - log_sum_exp(row) for x in row] for row in rows]
    assert_within_ulps(cf.log_softmax(rows, 1), want, 3)
    assert_within_ulps(np.asarray(cf.log_softmax(rows.T.copy(), 0)).T, want, 3)


@FLOATS
def test_reduce_log_sum_exp(dtype):
    rows = np.array([*ROWS, [-np.inf] * 3, [np.inf, 0, 1], [np.nan, 0, 1]], dtype)
    node = Node("ReduceLogSumExp", rows, opset=13, axes=[1], keepdims=0)
    assert_within_ulps(node.run()[0], [log_sum_exp(row) for row in rows], 3)


def softplus(x):
    return (1 + x.exp()).ln()


def mish(x):
    return x * (1 - 2 / ((2 * softplus(x)).exp() + 1))


def elu(x):
    return x if x > 0 else x.exp() - 1


@FLOATS
@pytest.mark.parametrize("formula", [softplus, mish, elu])
def test_activation(dtype, formula):
    x = np.concatenate([np.linspace(-80, 80, 161), -np.logspace(-30, 1, 63)]).astype(dtype)
    assert_within_ulps(getattr(cf, formula.__name__)(x), [formula(exact(v)) for v in x], 4)
