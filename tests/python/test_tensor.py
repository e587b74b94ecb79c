"""Lazy tensors, against NumPy."""

import collections
import gc
import json
import math
import operator
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import castfuse as cf
from tiny_models import assert_same

RANDOM = np.random.default_rng(0)
CUBE = RANDOM.permutation(60).reshape(3, 4, 5).astype(np.float32) - 20
UNIT = np.linspace(0.05, 0.95, 19, dtype=np.float32)
ROWS = np.array([[2, 0], [-1, 1]])


def assert_close(got, want):
    assert got.shape == np.shape(want)
    np.testing.assert_allclose(got.numpy(), want, rtol=1e-5, atol=1e-6)


def test_nothing_runs_until_a_value_is_asked_for():
    x = cf.asarray(CUBE)
    y, z = x + 1, x * 2
    assert "lazy" in repr(y) and not y.is_evaluated
    assert (y.shape, y.ndim, y.size, len(y), y.dtype) == ((3, 4, 5), 3, 60, 3, np.float32)
    cf.evaluate(y, z)
    assert y.is_evaluated and z.is_evaluated
    assert repr(cf.asarray([1, 2])) == "Tensor([1, 2], dtype=int64)"


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float16, np.float32])
@pytest.mark.parametrize("name", "add sub mul floordiv mod lt le gt ge eq ne".split())
def test_operators(name, dtype):
    op = getattr(operator, name)
    a, b = np.array([-128, -7, -1, 1, 6, 127], dtype)[:, None], np.array([-3, 2, 7], dtype)
    assert_same(op(cf.asarray(a), b), op(a, b))
    assert isinstance(op(a, cf.asarray(b)), cf.Tensor)
    assert_same(op(a, cf.asarray(b)), op(a, b))
    assert_same(op(cf.asarray(a), 3), op(a, 3))
    assert_same(op(-5, cf.asarray(b)), op(-5, b))


@pytest.mark.parametrize("name", "and_ or_ xor lshift rshift pow matmul".split())
def test_integer_operators(name):
    op, a, b = getattr(operator, name), np.int32([[-9, 4], [7, 0]]), np.int32([[1, 3], [0, 2]])
    assert_same(op(cf.asarray(a), b), op(a, b))
    assert_same(op(a, cf.asarray(b)), op(a, b))


def test_division():
    assert_same(cf.asarray([1, -3]) / 2, np.float32([0.5, -1.5]))
    assert_same(cf.asarray([1.0, 1.0, -1.0]) // np.array([0.1, 0, np.inf]), [9.0, np.inf, -1])
    with pytest.raises(cf.errors.BadValueError):
        (cf.asarray([1]) // np.array([0])).numpy()


@pytest.mark.parametrize(
    "name",
    """negative abs sign floor ceil round trunc sqrt reciprocal exp expm1 log log1p log2 log10 sin
    cos tan asin acos atan sinh cosh tanh asinh acosh atanh isnan isinf logical_not""".split(),
)
def test_functions_that_numpy_has(name):
    x = UNIT + 1 if name == "acosh" else UNIT
    assert_close(getattr(cf, name)(x), getattr(np, name)(x))


@pytest.mark.parametrize(
    "name", "fmod minimum maximum atan2 logical_and logical_or logical_xor".split()
)
def test_binary_functions_that_numpy_has(name):
    assert_close(getattr(cf, name)(CUBE, CUBE[0] + 0.5), getattr(np, name)(CUBE, CUBE[0] + 0.5))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


erf = np.vectorize(math.erf)
FORMULAS = {
    "erf": erf,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, x / 100),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "hard_sigmoid": lambda x: np.clip(x / 5 + 0.5, 0, 1),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(0, x),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "gelu": lambda x: x / 2 * (1 + erf(x / 2**0.5)),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    "softmax": softmax,
    "log_softmax": lambda x: np.log(softmax(x)),
    "layer_norm": lambda x: (x - x.mean()) / np.sqrt(x.var() + 1e-5),
    "rms_norm": lambda x: x / np.sqrt(np.mean(x * x) + 1e-5),
    "max_abs": lambda x: np.abs(x).max(),
    "cummin": np.minimum.accumulate,
    "cummax": np.maximum.accumulate,
}


@pytest.mark.parametrize("name", FORMULAS)
def test_functions_against_their_formulas(name):
    x = CUBE.ravel() / 10
    assert_close(getattr(cf, name)(x), FORMULAS[name](x.astype(np.float64)))


@pytest.mark.parametrize("axis", [None, 1, (0, -1), ()])
@pytest.mark.parametrize("name", "sum mean min max any all var std".split())
def test_reductions(name, axis):
    for x, keepdims in ((CUBE, False), (CUBE > 0, True), (CUBE.astype(np.uint8), False)):
        got = getattr(cf.asarray(x), name)(axis, keepdims=keepdims)
        want = getattr(x, name)(axis, keepdims=keepdims)
        assert got.dtype == want.dtype
        assert_close(got, want)


@pytest.mark.parametrize(
    "expression",
    [
        lambda xp, x: x.reshape(5, -1).T,
        lambda xp, x: x.transpose((1, 0, 2)).mT.flatten(),
        lambda xp, x: xp.flip(x, 1) + xp.flip(x) + xp.flip(x, ()),
        lambda xp, x: xp.expand_dims(x, (0, -1)).squeeze(0),
        lambda xp, x: xp.broadcast_to(x[0, 0], (2, 5)),
        lambda xp, x: xp.tile(x[0], (2, 1, 3)),
        lambda xp, x: xp.concatenate([x, -x], 1),
        lambda xp, x: xp.stack([x, abs(x)], -1),
        lambda xp, x: xp.pad(x, ((0, 1), (2, 0), (1, 1))),
        lambda xp, x: xp.where(~(x > 0), x, 0.5).clip(None, -3),
        lambda xp, x: xp.take(x, ROWS, 1),
        lambda xp, x: xp.take(x, 7),
        lambda xp, x: xp.take_along_axis(x, x.argsort(1), 1) + xp.sort(x, 0),
        lambda xp, x: x.argmax(1) + x.argmin(),
        lambda xp, x: x.cumsum(1) + x[:, :2].cumprod(1).prod(1, keepdims=True) * 0,
        lambda xp, x: x.view(np.uint32),
        lambda xp, x: xp.arange(2, 11, 3) + xp.ones(3, "int8") + xp.full((2, 1), 4),
        lambda xp, x: xp.zeros((2, 0), "float16"),
    ],
)
def test_expressions_that_read_the_same_in_numpy(expression):
    assert_same(expression(cf, cf.asarray(CUBE)), expression(np, CUBE))


@pytest.mark.parametrize(
    "key",
    np.s_[
        1, (-1, 2, 0), (), ..., None, ::-1, 5:, -9:10**30:2, -9::-1, (..., 1), (None, 0, ..., None),
        [2, 0], [], ROWS, (slice(1), ROWS), (..., ROWS, [1, 2]), (ROWS, slice(None), [1, 2]),
        (0, slice(None), ROWS), (slice(None), 0, ROWS), (slice(None), [1], ..., [2]),
        CUBE > 0, (1, CUBE[0] > 0), (..., CUBE[0, 0] > 0), True, np.int8(1), np.array(1),
    ],
)  # fmt: skip
def test_indexing(key):
    assert_same(cf.asarray(CUBE)[key], CUBE[key])


@pytest.mark.parametrize("key", [3, -4, (0, 0, 0, 0), (..., ...), 1.0, "a", [True, False]])
def test_a_bad_index(key):
    with pytest.raises(IndexError):
        cf.asarray(CUBE)[key]


def test_a_huge_unsigned_index_does_not_count_from_the_end():
    with pytest.raises(cf.errors.BadValueError):
        cf.asarray(CUBE)[np.uint64([2**64 - 1]), [0]].numpy()


def test_a_variance_is_never_negative():
    assert cf.var(UNIT, ddof=UNIT.size + 1).item() == np.inf


def test_updates_make_new_tensors():
    x = cf.zeros((2, 3), "int32")
    assert cf.slice_assign(x, np.s_[1:, ::2], 7).tolist() == [[0, 0, 0], [7, 0, 7]]
    twice = cf.scatter(x, [[2, 2]], np.int32([[4, 5]]), how="add")
    assert twice.tolist() == [[0, 0, 9], [0, 0, 0]]
    assert cf.scatter_nd(x, [[1, 1]], np.int32([3])).tolist() == [[0, 0, 0], [0, 3, 0]]
    assert cf.take_add(x, [1, 1], cf.ones((2, 3), "int32")).tolist() == [[0, 0, 0], [2, 2, 2]]
    assert cf.mask_fill(x, [True, False, True], 1).tolist() == [[1, 0, 1]] * 2
    assert not x.any()


def test_values_with_their_indices():
    values, indices = cf.topk([3, 9, 1, 7], 2)
    assert (values.tolist(), indices.tolist()) == ([9, 7], [1, 3])
    assert_same(cf.max_with_indices(CUBE, 1).indices, CUBE.argmax(1))
    assert_same(cf.min_with_indices(CUBE, 1).values, CUBE.min(1))
    assert_same(cf.sort_with_indices(CUBE, descending=True).indices, (-CUBE).argsort())


def test_windows():
    image, kernel = CUBE[None], CUBE[None, :, :2, :3]
    windows = sliding_window_view(np.pad(CUBE, ((0, 0), (1, 0), (0, 2))), (2, 3), (1, 2))[:, ::2]
    got = cf.conv(image, kernel, np.float32([1]), strides=(2, 1), padding=[(1, 0), (0, 2)])
    assert_close(got[0, 0], np.einsum("cijkl,ckl->ij", windows, kernel[0]) + 1)
    windows = sliding_window_view(image, (2, 2), (2, 3))
    assert_same(cf.max_pool(image, 2), windows.max((4, 5)))
    assert_close(cf.average_pool(image, 2, strides=2), windows.mean((4, 5))[:, :, ::2, ::2])
    assert_same(cf.unfold(UNIT, 0, 3, 2), sliding_window_view(UNIT, 3)[::2])
    assert_same(cf.as_strided(UNIT, (2, 2), (5, 1), 1), UNIT[[[1, 2], [6, 7]]])
    spread = cf.conv_transpose(UNIT[None, None], UNIT[None, None, :3])
    assert_close(spread[0, 0], np.convolve(UNIT, UNIT[:3]))


def test_attention_and_quantised_products():
    q = CUBE[None] / 20
    assert_close(cf.attention(q, q, q), softmax(q @ q.mT.astype(np.float64) / 5**0.5) @ q)
    scale, zero = np.float32(0.5), np.uint8(40)
    levels = cf.quantize(CUBE, scale, zero, dtype="uint8")
    assert_same(cf.dequantize(levels, scale, zero), CUBE)
    assert_same(cf.matmul_integer(levels, levels.mT, zero, zero), np.int32(4 * CUBE @ CUBE.mT))
    packed, scales = np.full((1, 1, 8), 0xA9, np.uint8), np.float32([[2]])
    product = cf.matmul_blocks(cf.ones((1, 16)), packed, scales, bits=4, block=16)
    assert product.item() == 8 * (1 + 2) * 2


def test_random_values_follow_their_seed():
    assert_same(cf.random(9, seed=1), cf.random(9, seed=1))
    assert (cf.random(9, seed=1) != cf.random(9, seed=2)).all()
    for draws, mean in [
        (cf.random_uniform(10_000, 2, 4, seed=1), 3),
        (cf.random_normal(10_000, 5, 0.5, seed=1), 5),
        (cf.random_bernoulli(10_000, 0.25, seed=1), 0.25),
    ]:
        assert float(draws.mean()) == pytest.approx(mean, abs=0.03)


def test_cast_modes():
    x = cf.asarray([300, -1, 5])
    assert x.astype(np.uint8).tolist() == [44, 255, 5]
    assert x.astype("uint8", "saturate").tolist() == [255, 0, 5]
    assert_same(x.astype(ml_dtypes.bfloat16), np.array([300, -1, 5], ml_dtypes.bfloat16))
    assert x.astype(str).tolist() == ["300", "-1", "5"]
    assert cf.cast_e8m0(np.float32([5]), rounding="up").astype("float32").item() == 8
    with pytest.raises(ValueError, match="300"):
        x.astype(np.uint8, mode="checked").numpy()
    with pytest.raises(ValueError, match="saturate"):
        x.astype(np.uint8, mode="clamp")


def test_mistakes_raise_at_once():
    with pytest.raises(cf.errors.ShapeError, match="broadcast"):
        cf.ones(2) + cf.ones(3)
    with pytest.raises(cf.errors.DeviceError):
        cf.ones(2) + cf.ones(2, device=cf.Device())
    with pytest.raises(TypeError):
        cf.ones(2, device=cf.Device(strict_dtypes=True)) + np.ones(2, np.float16)
    with pytest.raises(cf.errors.LimitError, match="limit"):
        cf.ones([1] * 17)
    assert (cf.ones(2).to_device(device := cf.Device()) + cf.ones(2, device=device)).sum() == 4


def test_asarray_shares_memory_until_the_tensor_goes_and_an_operand_is_copied():
    array = CUBE.copy()
    tensor, alive = cf.asarray(array), weakref.ref(array)
    assert np.shares_memory(np.asarray(tensor), array) and not tensor.numpy().flags.writeable
    assert not np.shares_memory(np.array(tensor), array)
    operand = np.ones(5, np.float32)
    total = tensor + operand
    operand[:] = 0
    del array, tensor
    gc.collect()
    assert alive() is not None
    assert_same(total, CUBE + 1)
    del total
    assert alive() is None


@pytest.mark.parametrize("dtype", [bool, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_dlpack_shares_memory_both_ways(dtype):
    tensor = cf.asarray(CUBE).astype(dtype)
    again = cf.from_dlpack(tensor)
    assert_same(again, CUBE.astype(dtype))
    assert np.shares_memory(again.numpy(), tensor.numpy())


def test_numpy_and_pickle_take_tensors():
    tensor = cf.asarray(CUBE) + 0
    assert np.shares_memory(np.from_dlpack(tensor), tensor.numpy())
    assert "dltensor" in repr(tensor.__dlpack__())
    assert_same(np.sum(tensor, axis=1), CUBE.sum(1))
    assert_same(np.concatenate([tensor, CUBE]), np.concatenate([CUBE, CUBE]))
    assert_same(pickle.loads(pickle.dumps(tensor)), CUBE)


def test_a_function_is_recorded_once_for_each_signature():
    recorded, Pair = [], collections.namedtuple("Pair", "scaled total")

    @cf.function
    def scale(arrays, by):
        recorded.append(by)
        return Pair(arrays["x"] * by, [arrays["x"].sum(), "text"])

    for x in (CUBE, CUBE + 1):
        result = scale({"x": x}, by=2)
        assert_same(result.scaled, x * 2)
        assert result.scaled.flags.writeable and result.total == [x.sum(), "text"]
    assert isinstance(scale({"x": cf.asarray(CUBE)}, by=2).scaled, cf.Tensor)
    assert len(recorded) == 1
    for by in (np.float32(3), np.float32(4), 0.0, -0.0):
        assert scale({"x": CUBE}, by=by).scaled.tobytes() == (CUBE * by).tobytes()
    assert len(recorded) == 4


def test_functions_nest_and_cannot_read_values():
    double = cf.function(lambda x: x * 2)
    assert_same(cf.function(lambda x: double(x) + double(CUBE))(CUBE), CUBE * 4)
    with pytest.raises(cf.errors.PlaceholderError):
        cf.function(lambda x: x if x.sum() > 0 else -x)(CUBE)
    assert_same(double(CUBE.astype(">f4")), CUBE * 2)


def test_a_dump_shows_the_plan_and_computes_nothing():
    y = cf.asarray(CUBE).astype("float64").astype("float32") + 1
    summary = json.loads(cf.dump(y, format="json"))["summary"]
    assert (summary["kernels"], summary["casts"], summary["casts_eliminated"]) == (1, 2, 2)
    assert not y.is_evaluated


def test_a_notebook_shows_the_graph_until_there_are_values():
    y = cf.asarray(CUBE).label("cube") + 1
    (shown,) = y._repr_mimebundle_().values()
    assert "cube" in shown and not y.is_evaluated
    cf.evaluate(y)
    assert y._repr_mimebundle_() == {}
    for _ in range(201):
        y = cf.sin(y)
    assert list(y._repr_mimebundle_()) == ["text/html"]


@pytest.mark.parametrize("rows", [1, 7, 200])
@pytest.mark.parametrize("columns", [20, 203])
def test_weights_that_fit_bf16_keep_their_bits_once_packed(rows, columns):
    chance = np.random.default_rng(rows)
    values = chance.normal(size=(300, columns)).astype("bfloat16").astype(np.float32)
    x = chance.normal(size=(rows, 300)).astype(np.float32)
    weight = cf.asarray(values, weight=True)
    unpacked, *packed = [(cf.asarray(x) @ weight).numpy() for _ in range(3)]
    np.testing.assert_allclose(unpacked, x.astype(np.float64) @ values, atol=1e-3)
    for result in packed:
        assert_same(result, unpacked)
