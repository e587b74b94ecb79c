#include "core/dtype.h"

#include "core/error.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    UNSIGNED = CF_HAS_ZERO,
    SIGNED = CF_HAS_ZERO | CF_HAS_SIGN,
    FINITE = SIGNED | CF_HAS_MINUS_ZERO,
    IEEE = FINITE | CF_HAS_INF | CF_HAS_NAN
};

// clang-format off
const cf_dtype_info cf_dtypes[CF_DTYPE_COUNT] = {
    /*                 name          kind          size bits digits has  min_exponent largest */
    [CF_BOOL] =       {"bool",       CF_KIND_BOOL,   1,  1,  1, UNSIGNED,                0, 0},
    [CF_I2] =         {"i2",         CF_KIND_INT,    1,  2,  1, SIGNED,                  0, 0},
    [CF_I4] =         {"i4",         CF_KIND_INT,    1,  4,  3, SIGNED,                  0, 0},
    [CF_I8] =         {"i8",         CF_KIND_INT,    1,  8,  7, SIGNED,                  0, 0},
    [CF_I16] =        {"i16",        CF_KIND_INT,    2, 16, 15, SIGNED,                  0, 0},
    [CF_I32] =        {"i32",        CF_KIND_INT,    4, 32, 31, SIGNED,                  0, 0},
    [CF_I64] =        {"i64",        CF_KIND_INT,    8, 64, 63, SIGNED,                  0, 0},
    [CF_U2] =         {"u2",         CF_KIND_INT,    1,  2,  2, UNSIGNED,                0, 0},
    [CF_U4] =         {"u4",         CF_KIND_INT,    1,  4,  4, UNSIGNED,                0, 0},
    [CF_U8] =         {"u8",         CF_KIND_INT,    1,  8,  8, UNSIGNED,                0, 0},
    [CF_U16] =        {"u16",        CF_KIND_INT,    2, 16, 16, UNSIGNED,                0, 0},
    [CF_U32] =        {"u32",        CF_KIND_INT,    4, 32, 32, UNSIGNED,                0, 0},
    [CF_U64] =        {"u64",        CF_KIND_INT,    8, 64, 64, UNSIGNED,                0, 0},
    [CF_F4E2M1] =     {"f4e2m1",     CF_KIND_FLOAT,  1,  4,  2, FINITE,                  0, 6},
    [CF_F8E4M3FN] =   {"f8e4m3fn",   CF_KIND_FLOAT,  1,  8,  4, FINITE | CF_HAS_NAN,    -6, 448},
    [CF_F8E4M3FNUZ] = {"f8e4m3fnuz", CF_KIND_FLOAT,  1,  8,  4, SIGNED | CF_HAS_NAN,    -7, 240},
    [CF_F8E5M2] =     {"f8e5m2",     CF_KIND_FLOAT,  1,  8,  3, IEEE,                  -14, 57344},
    [CF_F8E5M2FNUZ] = {"f8e5m2fnuz", CF_KIND_FLOAT,  1,  8,  3, SIGNED | CF_HAS_NAN,   -15, 57344},
    [CF_F8E8M0] =     {"f8e8m0",     CF_KIND_FLOAT,  1,  8,  1, CF_HAS_NAN,           -127, 0x1p127},
    [CF_F16] =        {"f16",        CF_KIND_FLOAT,  2, 16, 11, IEEE,                  -14, 65504},
    [CF_BF16] =       {"bf16",       CF_KIND_FLOAT,  2, 16,  8, IEEE,                 -126, 0x1.fep127},
    [CF_F32] =        {"f32",        CF_KIND_FLOAT,  4, 32, 24, IEEE,                 -126, FLT_MAX},
    [CF_FLEX32] =     {"flex32",     CF_KIND_FLOAT,  4, 32, 24, IEEE,                 -126, FLT_MAX},
    [CF_F64] =        {"f64",        CF_KIND_FLOAT,  8, 64, 53, IEEE,                -1022, DBL_MAX},
    [CF_STRING] =     {"string",     CF_KIND_STRING, sizeof(cf_string), 0, 0, 0,         0, 0},
};
// clang-format on

const char *cf_dtype_name(cf_dtype dtype) {
    return cf_dtype_is_valid(dtype) ? cf_dtypes[dtype].name : NULL;
}

cf_status cf_dtype_from_name(const char *name, cf_dtype *dtype) {
    if (!name || !dtype) return cf_fail(CF_ERR_ARGUMENT, "dtype_from_name: an argument is NULL");
    for (int i = 0; i < CF_DTYPE_COUNT; i++) {
        if (strcmp(name, cf_dtypes[i].name) != 0) continue;
        *dtype = (cf_dtype)i;
        return CF_OK;
    }
    return cf_fail(CF_ERR_DTYPE, "'%s' is not the name of a dtype", name);
}

size_t cf_dtype_size(cf_dtype dtype) {
    return cf_dtype_is_valid(dtype) ? cf_dtypes[dtype].size : 0;
}
bool cf_dtype_is_float(cf_dtype dtype) { return cf_dtype_is_valid(dtype) && cf_is_float(dtype); }
bool cf_dtype_is_integer(cf_dtype dtype) { return cf_dtype_is_valid(dtype) && cf_is_int(dtype); }

bool cf_dtype_is_signed(cf_dtype dtype) {
    return cf_dtype_is_valid(dtype) && cf_dtype_has(dtype, CF_HAS_SIGN);
}

static bool row_holds(const cf_dtype_info *wide, const cf_dtype_info *narrow) {
    if (wide->kind == CF_KIND_STRING || narrow->kind == CF_KIND_STRING) return wide == narrow;
    if ((narrow->has & ~wide->has) || narrow->digits > wide->digits) return false;
    if (wide->kind != CF_KIND_FLOAT) return narrow->kind != CF_KIND_FLOAT;
    if (narrow->kind != CF_KIND_FLOAT)
        return ldexp(1, narrow->digits) - !(narrow->has & CF_HAS_SIGN) <= wide->largest;
    /* The smallest step of a float is that of its subnormals. */
    return narrow->largest <= wide->largest &&
           narrow->min_exponent - narrow->digits >= wide->min_exponent - wide->digits;
}

static cf_dtype_set holders[CF_DTYPE_COUNT];

/* The priority puts it before any constructor of a program that links the static library. */
__attribute__((constructor(101))) static void find_holders(void) {
    for (int narrow = 0; narrow < CF_DTYPE_COUNT; narrow++)
        for (int wide = 0; wide < CF_DTYPE_COUNT; wide++)
            if (row_holds(&cf_dtypes[wide], &cf_dtypes[narrow]))
                holders[narrow] |= cf_dtype_bit((cf_dtype)wide);
}

cf_dtype_set cf_dtype_holders(cf_dtype dtype) { return holders[dtype]; }

bool cf_dtype_holds(cf_dtype wide, cf_dtype narrow) {
    return cf_dtype_is_valid(wide) && cf_dtype_is_valid(narrow) &&
           (holders[narrow] & cf_dtype_bit(wide));
}
