/* Rotary position embedding. */
#include "ops/composite.h"

static cf_status check(cf_tensor *x, cf_tensor *cosines, cf_tensor *sines) {
    const char *name = "rotary_embedding";
    CF_TRY(cf_check_operand(name, "the input", x, CF_TAKES_FLOAT, 4, 4));
    CF_TRY(cf_check_operand(name, "the cosines", cosines, CF_TAKES_FLOAT, 2, 3));
    CF_TRY(cf_check_shaped(name, "the sines", sines, CF_TAKES_FLOAT, cosines->shape));
    int64_t pairs = extent_of(cosines, -1);
    if (pairs > extent_of(x, 3) / 2)
        return cf_fail(CF_ERR_SHAPE, "%s: %s has fewer pairs than the cosines %s", name,
                       cf_describe(x).text, cf_describe(cosines).text);
    return cf_check_broadcast(name, "the cosines", cosines,
                              CF_DIMS(extent_of(x, 0), extent_of(x, 2), pairs));
}

/* As [batch, 1 for the heads, positions, ...], with 1 at `side` for a pair's two elements. */
static cf_tensor *beside_pairs(cf_tensor *angles, cf_tensor *pairs, int side) {
    cf_dims shape = CF_DIMS(extent_of(angles, -3), 1, extent_of(angles, -2), extent_of(angles, -1));
    return insert_axis(cf_reshape(cf_as_like(angles, pairs), shape), side);
}

static cf_tensor *rotate(cf_tensor *x, cf_tensor *cosines, cf_tensor *sines, bool interleaved) {
    int64_t pairs = extent_of(cosines, -1), width = extent_of(x, 3);
    int side = interleaved ? 4 : 3;
    cf_tensor *front = cf_working_float(part_of(x, 3, 0, 2 * pairs));
    front = split_axis(front, 3, interleaved ? CF_DIMS(pairs, 2) : CF_DIMS(2, pairs));
    cosines = beside_pairs(cosines, front, side);
    /* (a, b) becomes (a cos - b sin, b cos + a sin): one expression for both, with no join. */
    const float signs[] = {-1, 1};
    cf_tensor *sign = cf_as_like(cf_from_data(x->device, CF_F32, CF_DIMS(2), signs), front);
    sines = cf_mul(beside_pairs(sines, front, side), cf_along_axis(sign, side, 5));
    cf_tensor *y = cf_add(cf_mul(front, cosines), cf_mul(cf_flip(front, CF_DIMS(side)), sines));
    y = merge_axes(cf_as(y, x->dtype), 3, 5);
    return 2 * pairs == width ? y : joined(y, cf_slice(x, 3, 2 * pairs, width, 1), 3);
}

cf_tensor *cf_rotary_embedding(cf_tensor *x, cf_tensor *cosines, cf_tensor *sines,
                               bool interleaved) {
    cf_composite op = cf_composite_begin();
    if (check(x, cosines, sines) != CF_OK) return cf_composite_fail(op);
    return cf_composite_end(op, rotate(x, cosines, sines, interleaved));
}
