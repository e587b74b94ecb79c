/* Small unsigned codes, packed into words. The work is on [outer, along the axis, inner]. */
#include "ops/composite.h"

#include <inttypes.h>

enum { MOST_DIGITS = 62 };

typedef struct {
    int radix, group;
    int width; /* The bits of a group's number. */
    uint64_t powers[MOST_DIGITS];
} code;

static cf_status read_code(const char *name, int radix, int group, cf_dtype word, code *c) {
    CF_TRY(cf_check_range(name, "the radix", radix, 2, 256));
    CF_TRY(cf_check_range(name, "the group", group, 1, MOST_DIGITS));
    if (word != CF_U8 && word != CF_U32)
        return cf_fail(CF_ERR_DTYPE, "%s: the words must be u8 or u32", name);
    *c = (code){.radix = radix, .group = group};
    int64_t power = 1;
    for (int i = 0; i < group; i++) {
        c->powers[i] = (uint64_t)power;
        if (__builtin_mul_overflow(power, radix, &power))
            return cf_fail(CF_ERR_ARGUMENT, "%s: %d to the power %d is not below 2^63", name, radix,
                           group);
    }
    c->width = 64 - __builtin_clzll((uint64_t)power - 1);
    return CF_OK;
}

/* INT64_MAX if it overflows. */
static int64_t words_for(const code *c, int64_t count, cf_dtype word) {
    __int128 bits = (__int128)(count / c->group + (count % c->group != 0)) * c->width;
    __int128 words = (bits + cf_dtypes[word].bits - 1) / cf_dtypes[word].bits;
    return words < INT64_MAX ? (int64_t)words : INT64_MAX;
}

static cf_tensor *in_three_axes(cf_tensor *x, int axis) {
    return merge_axes(merge_axes(x, axis + 1, CF_MAX_RANK), 0, axis);
}

static cf_tensor *in_axes_of(cf_tensor *y, cf_tensor *x, int axis) {
    return split_axis(split_axis(y, 2, extents_from(x, axis + 1)), 0, extents_of(x, 0, axis));
}

/* The middle axis, cut or padded with zeros to `count` runs of `length`. */
static cf_tensor *in_runs(cf_tensor *x, int64_t count, int64_t length) {
    int64_t missing = cf_product_of(CF_DIMS(count, length)) - extent_of(x, 1);
    x = missing < 0 ? part_of(x, 1, 0, count * length) : cf_pad_one_axis(x, 1, 0, missing, NULL);
    return split_axis(x, 1, CF_DIMS(count, length));
}

static cf_tensor *shifts_like(cf_tensor *x, int field, int fields) {
    uint8_t shifts[64];
    for (int i = 0; i < fields; i++)
        shifts[i] = (uint8_t)(i * field);
    if (x->status != CF_OK) return x;
    return cf_as(cf_from_data(x->device, CF_U8, CF_DIMS(fields, 1), shifts), x->dtype);
}

/* Reads numbers of `from` bits as `count` numbers of `to` bits, by way of the widest field that
 * divides both. */
static cf_tensor *regroup(cf_tensor *x, int from, int to, int64_t count, cf_dtype dtype) {
    int field = from;
    while (from % field || to % field)
        field--;
    if (field < from) {
        x = cf_shift_right(insert_axis(x, 2), shifts_like(x, field, from / field));
        x = merge_axes(cf_bitwise_and(x, cf_int((INT64_C(1) << field) - 1)), 1, 3);
    }
    x = in_runs(cf_as(x, dtype), count, to / field);
    if (field == to) return merge_axes(x, 1, 3);
    return cf_sum(cf_shift_left(x, shifts_like(x, field, to / field)), CF_DIMS(2), false);
}

static cf_tensor *powers_of(const code *c, cf_device *device) {
    return cf_from_data(device, CF_U64, CF_DIMS(c->group, 1), c->powers);
}

cf_tensor *cf_pack_codes(cf_tensor *codes, int axis, int radix, int group, cf_dtype word) {
    const char *name = "pack_codes";
    code c;
    cf_composite op = cf_composite_begin();
    cf_tensor *failed = cf_reject_axis(name, codes, CF_TAKES_INT, &axis);
    if (!failed && codes->dtype != CF_U8)
        failed = cf_poison(CF_ERR_DTYPE, "%s: the codes must be u8, not %s", name,
                           cf_describe(codes).text);
    if (failed) return cf_composite_end(op, failed);
    if (read_code(name, radix, group, word, &c) != CF_OK) return cf_composite_fail(op);
    int64_t count = extent_of(codes, axis);
    cf_tensor *x = in_three_axes(codes, axis);
    if (group > 1) {
        x = cf_as(in_runs(x, cf_ceil_div(count, group), group), CF_U64);
        x = cf_sum(cf_mul(x, powers_of(&c, codes->device)), CF_DIMS(2), false);
    }
    x = regroup(x, c.width, cf_dtypes[word].bits, words_for(&c, count, word), word);
    return cf_composite_end(op, in_axes_of(x, codes, axis));
}

cf_tensor *cf_unpack_codes(cf_tensor *words, int axis, int radix, int group, int64_t count) {
    const char *name = "unpack_codes";
    code c;
    cf_composite op = cf_composite_begin();
    cf_tensor *failed = cf_reject_axis(name, words, CF_TAKES_INT, &axis);
    if (failed) return cf_composite_end(op, failed);
    if (read_code(name, radix, group, words->dtype, &c) != CF_OK ||
        cf_check_range(name, "the count", count, 0, INT64_MAX / 2) != CF_OK)
        return cf_composite_fail(op);
    int64_t needed = words_for(&c, count, words->dtype);
    if (needed != extent_of(words, axis))
        return cf_composite_end(op, cf_poison(CF_ERR_SHAPE,
                                              "%s: %" PRId64 " codes take %" PRId64
                                              " words, unlike axis %d of %s",
                                              name, count, needed, axis, cf_describe(words).text));
    cf_tensor *x = regroup(in_three_axes(words, axis), cf_dtypes[words->dtype].bits, c.width,
                           cf_ceil_div(count, group), group > 1 ? CF_U64 : CF_U8);
    if (group > 1) {
        x = cf_remainder(cf_div(insert_axis(x, 2), powers_of(&c, words->device)), cf_int(c.radix));
        x = part_of(merge_axes(cf_as(x, CF_U8), 1, 3), 1, 0, count);
    }
    return cf_composite_end(op, in_axes_of(x, words, axis));
}
