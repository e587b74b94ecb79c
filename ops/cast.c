/* Casts. Each is recorded as asked, even to the same dtype: removing them is the planner's job. */
#include "ops/strings.h"

static cf_tensor *record_conversion(cf_op op, cf_tensor *x, cf_dtype to, int mode) {
    return cf_record(&(cf_recipe){.op = op,
                                  .dtype = to,
                                  .mode = mode,
                                  .shape = x->shape,
                                  .in = &x,
                                  .input_count = 1,
                                  .asked_for = true});
}

static cf_tensor *cast(cf_tensor *x, cf_dtype to, cf_cast_mode mode, cf_rounding rounding) {
    cf_tensor *failed = cf_reject("cast", x, CF_TAKES_ANY);
    if (failed) return failed;
    if (!cf_dtype_is_valid(to)) return cf_poison(CF_ERR_DTYPE, "cast: %d is not a dtype", (int)to);
    if ((unsigned)mode > CF_CAST_CHECKED)
        return cf_poison(CF_ERR_ARGUMENT, "cast: %d is not a cast mode", (int)mode);
    if ((unsigned)rounding > CF_ROUND_DOWN)
        return cf_poison(CF_ERR_ARGUMENT, "cast: %d is not a rounding", (int)rounding);
    if (x->dtype == CF_STRING)
        return to == CF_STRING ? cf_result(x) : cf_strings_parse(x, to, mode, rounding);
    if (to == CF_STRING) return cf_strings_format(x);
    return record_conversion(CF_OP_CAST, x, to, (int)(mode | rounding << CF_ROUNDING_SHIFT));
}

cf_tensor *cf_cast(cf_tensor *x, cf_dtype to) {
    return cast(x, to, CF_CAST_DEFAULT, CF_ROUND_NEAREST);
}

cf_tensor *cf_cast_with(cf_tensor *x, cf_dtype to, cf_cast_mode mode) {
    return cast(x, to, mode, CF_ROUND_NEAREST);
}

cf_tensor *cf_cast_e8m0(cf_tensor *x, cf_cast_mode mode, cf_rounding rounding) {
    return cast(x, CF_F8E8M0, mode, rounding);
}

/* A bool counts as the byte that it is stored in, as in NumPy and ONNX. */
static int width(cf_dtype dtype) { return dtype == CF_BOOL ? 8 : cf_dtypes[dtype].bits; }

cf_tensor *cf_bitcast(cf_tensor *x, cf_dtype to) {
    cf_tensor *failed = cf_reject("bitcast", x, CF_TAKES_NO_STRING);
    if (failed) return failed;
    if (cf_check_new("bitcast", x->device, to, x->shape, CF_TAKES_NO_STRING) != CF_OK)
        return cf_poison_last();
    if (width(x->dtype) != width(to))
        return cf_poison(CF_ERR_DTYPE, "bitcast: the elements of %s have %d bits, but %s has %d",
                         cf_describe(x).text, width(x->dtype), cf_dtypes[to].name, width(to));
    if (x->dtype == to) return cf_result(x);
    if (x->dtype != CF_BOOL && to != CF_BOOL) return record_conversion(CF_OP_BITCAST, x, to, 0);
    /* By way of u8, so that a bool is never anything but 0 or 1. */
    cf_scope *scope = cf_scope_open();
    cf_tensor *bytes = to == CF_BOOL ? cf_bitcast(x, CF_U8) : cf_cast(x, CF_U8);
    return cf_scope_return(scope, to == CF_BOOL ? cf_cast(bytes, to) : cf_bitcast(bytes, to));
}
