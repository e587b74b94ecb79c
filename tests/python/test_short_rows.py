"""The kernels for rows that are shorter than a vector or two, against NumPy."""

import numpy as np
import pytest

import castfuse
from test_quantized import EVERY_DEVICE
from tiny_models import assert_same


def on_each_device(*arrays):
    for device in EVERY_DEVICE:
        yield [castfuse.asarray(array, device=device) for array in arrays]


def with_ties(shape, dtype):
    """Few distinct values, among them the dtype's extremes, or NaNs and both zeros."""
    if np.issubdtype(dtype, np.floating):
        pool = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5, -2.0, 7.0]
    else:
        pool = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 2, 100]
    return np.random.default_rng(shape).choice(np.array(pool, dtype), shape)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint32, np.int8])
@pytest.mark.parametrize("shape", [(8, 1), (37, 3), (50, 17), (16, 32), (19, 256), (9001, 33)])
def test_rows_are_ranked_stably(shape, dtype):
    values = with_ties(shape, dtype)
    rising = np.argsort(values, kind="stable")
    falling = shape[1] - 1 - np.argsort(values[:, ::-1], kind="stable")[:, ::-1]
    for (x,) in on_each_device(values):
        for descending, order in ((False, rising), (True, falling)):
            want = np.take_along_axis(values, order, 1)
            assert np.asarray(castfuse.sort(x, descending=descending)).tobytes() == want.tobytes()
            for k in {min(k, shape[1]) for k in (1, 4, 8, 32)}:
                best, indices = castfuse.topk(x, k, largest=descending)
                assert_same(indices, order[:, :k])
                assert_same(best, want[:, :k])


@pytest.mark.parametrize("step", range(2, 11))
@pytest.mark.parametrize("count", [7, 16, 17, 45])
def test_spaced_columns_are_copied(step, count):
    values = np.arange(3 * ((count - 1) * step + 1), dtype=np.int32).reshape(3, -1)
    for (x,) in on_each_device(values):
        assert_same(x[:, ::step] + 1, values[:, ::step] + 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.uint64])
@pytest.mark.parametrize("shape", [(1, 9, 1), (7, 5, 1), (9, 30_000, 1), (3, 40, 2), (2, 40, 7)])
def test_lines_of_a_scan_run_together(shape, dtype):
    values = np.random.default_rng(shape).uniform(0, 99, shape).astype(dtype)
    for (x,) in on_each_device(values):
        assert_same(castfuse.cumsum(x, 1, dtype), np.cumsum(values, 1, dtype))
        assert_same(castfuse.cummax(x, 1), np.maximum.accumulate(values, 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8, np.int64, np.uint32])
@pytest.mark.parametrize("shape", [(2, 513, 17), (1, 4097, 63), (1, 66_000, 16)])
def test_long_narrow_columns_are_reduced(shape, dtype):
    values = np.random.default_rng(shape).uniform(0, 255, shape).astype(dtype)
    values[..., :4] = with_ties((*shape[:2], 4), dtype)
    for (x,) in on_each_device(values):
        for op in ("min", "max", "argmax", *(("sum",) if values.dtype.kind != "f" else ())):
            assert_same(getattr(castfuse, op)(x, 1), getattr(np, op)(values, 1))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.int64])
@pytest.mark.parametrize("width", [1, 2, 3, 5, 7, 9, 17, 33])
def test_short_rows_are_moved(width, dtype):
    random = np.random.default_rng(width)
    values = random.integers(0, 50, (3001, width)).astype(dtype)
    rows = random.integers(0, 3001, 3001)
    columns = random.integers(0, width, (5, 300, 2))
    added = values.copy()
    np.add.at(added, rows, values)
    cube = values[:3000].reshape(5, 600, width)
    for x, at, within, box in on_each_device(values, rows, columns, cube):
        assert_same(castfuse.tile(x, (1, 3)), np.tile(values, (1, 3)))
        assert_same(castfuse.concatenate([x, x[:, :1], x], 1), np.c_[values, values[:, :1], values])
        turned = castfuse.transpose(castfuse.reshape(box, (100, 3, 5, 2, width)), (0, 3, 2, 1, 4))
        assert_same(turned, cube.reshape(100, 3, 5, 2, width).transpose(0, 3, 2, 1, 4))
        assert_same(castfuse.take(x, at, 0), values[rows])
        assert_same(castfuse.take_add(x, at, x), added)
        assert_same(
            castfuse.take_along_axis(box[:, :300], within, 2),
            np.take_along_axis(cube[:, :300], columns, 2),
        )


@pytest.mark.parametrize("stride", [1, 2])
def test_a_small_padded_image_is_pooled(stride):
    values = np.random.default_rng(stride).integers(-99, 99, (2, 19, 9, 7)).astype(np.float32)
    padded = np.pad(values, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    windows = windows[:, :, ::stride, ::stride]
    for (x,) in on_each_device(values):
        for pool, oracle in ((castfuse.max_pool, np.nanmax), (castfuse.average_pool, np.nanmean)):
            assert_same(pool(x, (3, 3), strides=stride, padding=1), oracle(windows, (4, 5)))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("m, k, n", [(3, 3, 3), (4, 4, 1), (1, 12, 5)])
def test_a_batch_of_tiny_products_takes_an_epilogue(m, k, n, dtype):
    chance = np.random.default_rng(m)
    shapes = (7, 300, m, k), (7, 300, n, k), (300, m, 1)
    a, b, bias = (chance.integers(-8, 8, shape).astype(dtype) for shape in shapes)
    for x, y, z in on_each_device(a, b, bias):
        assert_same(x @ castfuse.swapaxes(y, 2, 3) + z, a @ b.swapaxes(2, 3) + bias)
