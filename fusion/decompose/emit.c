#include "fusion/decompose/emit.h"

#include "core/scalar.h"
#include "fusion/kernel.h"

static cf_dims kept(cf_emitter *e, cf_dims dims) {
    return cf_dims_of(cf_arena_copy(e->keep, dims.at, (size_t)dims.count, sizeof *dims.at),
                      dims.count);
}

int cf_emit(cf_emitter *e, cf_node node) {
    node.shape = kept(e, node.shape);
    node.attrs = kept(e, node.attrs);
    node.size = cf_extent_product(node.shape, 0, node.shape.count);
    node.slot = -1;
    node.origin = e->origin;
    node.fits = cf_dtype_holders(node.dtype);
    return cf_build(&e->builder, &node);
}

int cf_emit_number(cf_emitter *e, cf_dtype dtype, double value) {
    int64_t bits = 0;
    cf_number_store(cf_number_of_float(value), dtype, CF_CAST_DEFAULT, &bits);
    return cf_emit(e, (cf_node){.op = CF_OP_LITERAL, .dtype = dtype, .attrs = {1, &bits}});
}

int cf_emit_cast(cf_emitter *e, int x, cf_dtype to, cf_cast_mode mode) {
    cf_node cast = cf_unary_node(&e->builder, CF_OP_CAST, to, &x, e->origin);
    cast.mode = (uint8_t)mode;
    return cf_build(&e->builder, &cast);
}

int cf_emit_op(cf_emitter *e, cf_op op, const int in[3]) {
    int count = cf_ops[op].arity;
    cf_extents shape = {0};
    for (int i = 0; i < count; i++)
        while (shape.count < cf_emitted(e, in[i])->shape.count)
            cf_extents_add(&shape, 1);
    for (int i = 0; i < count; i++) {
        cf_dims own = cf_emitted(e, in[i])->shape;
        for (int axis = 0; axis < own.count; axis++)
            if (own.at[axis] != 1) shape.at[shape.count - own.count + axis] = own.at[axis];
    }
    cf_dtype dtype = cf_op_is(op, CF_COMPARES) ? CF_BOOL : cf_emitted(e, in[count - 1])->dtype;
    return cf_emit(e, (cf_node){.op = op,
                                .dtype = dtype,
                                .input_count = count,
                                .in = in,
                                .shape = cf_extents_dims(&shape)});
}

int cf_emit_region(cf_emitter *e, cf_op op, int x, const cf_region *region) {
    int64_t attrs[1 + CF_MAX_RANK] = {region->offset};
    for (int axis = 0; axis < region->shape.count; axis++)
        attrs[1 + axis] = region->shape.at[axis] > 1 ? region->strides[axis] : 0;
    return cf_emit(e, (cf_node){.op = op,
                                .dtype = cf_emitted(e, x)->dtype,
                                .input_count = 1,
                                .in = &x,
                                .shape = cf_extents_dims(&region->shape),
                                .attrs = {1 + region->shape.count, attrs}});
}

int cf_emit_reshape(cf_emitter *e, int x, cf_dims shape) {
    if (cf_dims_equal(shape, cf_emitted(e, x)->shape)) return x;
    cf_region whole;
    cf_region_whole(&whole, shape);
    return cf_emit_region(e, CF_OP_VIEW, x, &whole);
}

int cf_emit_assembly(cf_emitter *e, const int *places, int count, cf_dims shape) {
    return cf_emit(e, (cf_node){.op = CF_OP_ASSEMBLE,
                                .dtype = cf_emitted(e, places[0])->dtype,
                                .input_count = count,
                                .in = places,
                                .shape = shape});
}

int cf_emit_reduce(cf_emitter *e, cf_op op, int x, int axis, cf_dims shape) {
    cf_dims from = cf_emitted(e, x)->shape;
    return cf_emit(e, (cf_node){.op = CF_OP_REDUCE,
                                .dtype = cf_emitted(e, x)->dtype,
                                .mode = op,
                                .input_count = 1,
                                .in = &x,
                                .shape = shape,
                                .attrs = CF_DIMS(cf_extent_product(from, 0, axis), from.at[axis],
                                                 cf_extent_product(from, axis + 1, from.count))});
}

int cf_emit_fold(cf_emitter *e, cf_op op, int *terms, int count) {
    for (int half = CF_FEW_LANES / 2; half > 0; half /= 2)
        for (int i = 0; i < half && i + half < count; i++)
            terms[i] = cf_emit_op(e, op, (const int[3]){terms[i], terms[i + half]});
    return terms[0];
}

int cf_emit_matmul(cf_emitter *e, int a, int b, int64_t batch, int64_t k, cf_dims shape) {
    int64_t m = cf_emitted(e, a)->size / batch / k, n = cf_emitted(e, b)->size / batch / k;
    return cf_emit(e, (cf_node){.op = CF_OP_MATMUL,
                                .dtype = cf_emitted(e, a)->dtype,
                                .input_count = 2,
                                .in = (const int[]){a, b},
                                .shape = shape,
                                .attrs = CF_DIMS(batch, m, n, k)});
}

int cf_emit_padded(cf_emitter *e, int x, const int64_t *first, cf_dims shape, int fill,
                   cf_region *where) {
    cf_dims extents = cf_emitted(e, x)->shape;
    cf_region inside, rest;
    cf_region_whole(&inside, extents);
    cf_region_whole(&rest, shape);
    int places[2 * CF_MAX_RANK + 1], count = 0;
    for (int axis = 0; axis < shape.count; axis++) {
        int64_t length = shape.at[axis], start = cf_min64(cf_max64(-first[axis], 0), length);
        int64_t end = cf_max64(cf_min64(extents.at[axis] - first[axis], length), start);
        if (start == end) {
            *where = (cf_region){0};
            cf_extents_set(&where->shape, shape);
            return fill;
        }
        cf_region before = rest, after = rest;
        cf_region_narrow(&before, axis, 0, start, 1);
        cf_region_narrow(&after, axis, end, length - end, 1);
        if (start > 0) places[count++] = cf_emit_region(e, CF_OP_PLACE, fill, &before);
        if (end < length) places[count++] = cf_emit_region(e, CF_OP_PLACE, fill, &after);
        cf_region_narrow(&rest, axis, start, end - start, 1);
        cf_region_narrow(&inside, axis, first[axis] + start, end - start, 1);
    }
    *where = inside;
    if (count == 0) return x;
    places[count++] =
        cf_emit_region(e, CF_OP_PLACE, cf_emit_region(e, CF_OP_VIEW, x, &inside), &rest);
    cf_region_whole(where, shape);
    return cf_emit_assembly(e, places, count, shape);
}
