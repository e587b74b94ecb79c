"""Ops on images of [batch, channels, spatial...]. image.h states each one's shapes and errors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, get_args

from castfuse._arrays import choice_code
from castfuse._linalg import Padding, PerAxis, per_axis, shape_of, window_lists
from castfuse._tensor import Operand, Shape, Tensor, as_dims, record
from castfuse.errors import ShapeError

__all__ = [
    "affine_grid", "col2im", "crop_and_resize", "deform_conv", "grid_sample", "non_max_suppression",
    "resize", "roi_align", "roi_max_pool",
]  # fmt: skip

Filter = Literal["nearest", "linear", "cubic"]
Coordinates = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
    "tf_half_pixel", "crop",
]  # fmt: skip
Nearest = Literal["tie_down", "tie_up", "floor", "ceil", "by_scale"]
Edges = Literal["zeros", "border", "reflection"]


def resize(
    x: Operand,
    size: Shape,
    filter: Filter = "nearest",
    *,
    coordinates: Coordinates = "half_pixel",
    nearest: Nearest = "tie_down",
    antialias: bool = False,
    exclude_outside: bool = False,
    cubic_coefficient: float = -0.75,
    scales: Sequence[float] | None = None,
    region: Sequence[tuple[float, float]] | None = None,
    outside_value: float = 0,
) -> Tensor:
    """Resample the last axes of `x` to the extents `size`, as ONNX's Resize does.

    `scales` has a scale for each of those axes, where it is not the ratio of the extents. With the
    coordinates "crop", `region` has a (start, end) for each, from 0 to 1.
    """
    shape, extents = shape_of(x), as_dims(size)
    kept = len(shape) - len(extents)
    if kept < 0 or any(each is not None and len(each) != len(extents) for each in (scales, region)):
        raise ShapeError(f"resize: size, scales and region must name the same last axes of {shape}")
    starts, ends = zip(*[(0, 1)] * kept, *region, strict=True) if region is not None else ((), ())
    return record(
        "resize",
        [x],
        shape[:kept] + extents,
        choice_code("filter", filter, get_args(Filter)),
        choice_code("coordinates", coordinates, get_args(Coordinates)),
        choice_code("nearest", nearest, get_args(Nearest)),
        bool(antialias),
        bool(exclude_outside),
        cubic_coefficient,
        () if scales is None else (*[1] * kept, *scales),
        starts + ends,
        outside_value,
    )


def grid_sample(
    x: Operand,
    grid: Operand,
    filter: Filter = "linear",
    *,
    edges: Edges = "zeros",
    align_corners: bool = False,
) -> Tensor:
    """Read `x` at points of [batch, outputs..., spatial axes], from -1 to 1, last axis first."""
    kind = choice_code("filter", filter, get_args(Filter))
    rule = choice_code("edges", edges, get_args(Edges))
    return record("grid_sample", [x, grid], kind, rule, bool(align_corners))


def crop_and_resize(
    x: Operand,
    boxes: Operand,
    images: Operand,
    size: tuple[int, int],
    filter: Filter = "linear",
    *,
    outside_value: float = 0,
) -> Tensor:
    """Sample each box (y1, x1, y2, x2, from 0 to 1) of its image, from corner to corner."""
    code = choice_code("filter", filter, get_args(Filter))
    return record("crop_and_resize", [x, boxes, images], *size, code, outside_value)


def affine_grid(theta: Operand, size: Shape, *, align_corners: bool = False) -> Tensor:
    """Return the grid of the maps [batch, n, n + 1] over an image of the n extents `size`."""
    return record("affine_grid", [theta], as_dims(size), bool(align_corners))


def deform_conv(
    x: Operand,
    weights: Operand,
    offsets: Operand,
    bias: Operand | None = None,
    mask: Operand | None = None,
    *,
    strides: PerAxis = 1,
    dilations: PerAxis = 1,
    padding: Padding = 0,
    groups: int = 1,
    offset_groups: int = 1,
) -> Tensor:
    """Return `conv` with each tap moved by its offsets, and weighed by its mask."""
    window = window_lists(len(shape_of(x)) - 2, strides, dilations, padding)
    return record("deform_conv", [x, weights, bias, offsets, mask], groups, offset_groups, *window)


def col2im(
    columns: Operand,
    size: Shape,
    kernel: PerAxis,
    *,
    strides: PerAxis = 1,
    dilations: PerAxis = 1,
    padding: Padding = 0,
) -> Tensor:
    """Add [batch, channels * taps, windows] onto an image of the spatial extents `size`."""
    spatial = as_dims(size)
    window = window_lists(len(spatial), strides, dilations, padding)
    return record("col2im", [columns], spatial, per_axis(len(spatial), kernel), *window)


def roi_align(
    x: Operand,
    boxes: Operand,
    images: Operand,
    size: tuple[int, int],
    *,
    spatial_scale: float = 1,
    maximum: bool = False,
    half_pixel: bool = True,
    samples: int = 0,
) -> Tensor:
    """Pool each box (x1, y1, x2, y2) of its image into `size` bins. It evaluates its operands."""
    options = spatial_scale, bool(maximum), bool(half_pixel), samples
    return record("roi_align", [x, boxes, images], *size, *options)


def roi_max_pool(
    x: Operand, boxes: Operand, images: Operand, size: tuple[int, int], *, spatial_scale: float = 1
) -> Tensor:
    """As `roi_align`, but each bin is the largest of the whole pixels that it covers."""
    return record("roi_max_pool", [x, boxes, images], *size, spatial_scale)


def non_max_suppression(
    boxes: Operand,
    scores: Operand,
    most: int,
    overlap: float,
    *,
    least_score: float = -math.inf,
    centred: bool = False,
) -> Tensor:
    """Return the (image, class, box) of each box that no better one overlaps by over `overlap`.

    `boxes` is [batch, count, 4] and `scores` [batch, classes, count]. It evaluates both.
    """
    return record("non_max_suppression", [boxes, scores], most, overlap, least_score, bool(centred))
