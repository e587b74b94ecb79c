/* The dtype in which mixed operands meet. docs/ops.md has the table that these rules give. */
#include "ops/operands.h"

/* What two dtypes of one kind may widen to when neither holds the other, narrowest first. */
static const cf_dtype wider[] = {CF_I4, CF_I8, CF_I16, CF_I32, CF_I64, CF_F16, CF_BF16, CF_F32};

static bool promote_kin(cf_dtype a, cf_dtype b, cf_dtype *result) {
    bool a_holds = cf_dtype_holds(a, b), b_holds = cf_dtype_holds(b, a);
    if (a_holds || b_holds) {
        *result = a_holds && b_holds ? CF_F32 : a_holds ? a : b;
        return true;
    }
    cf_dtype_set holders = cf_dtype_holders(a) & cf_dtype_holders(b);
    for (size_t i = 0; i < CF_COUNT(wider); i++) {
        *result = wider[i];
        if (cf_dtypes[*result].kind == cf_dtypes[a].kind && (holders & cf_dtype_bit(*result)))
            return true;
    }
    return false;
}

static bool promote(cf_dtype a, cf_dtype b, cf_dtype *result) {
    *result = cf_dtypes[a].kind > cf_dtypes[b].kind ? a : b;
    if (a == b) return true;
    if (*result == CF_STRING) return false;
    if (cf_dtypes[a].kind == cf_dtypes[b].kind) return promote_kin(a, b, result);
    /* e8m0 would turn an integer's zero and its negative values into NaN. */
    if (!cf_dtype_has(*result, CF_HAS_ZERO)) *result = CF_F32;
    return true;
}

cf_status cf_promote(cf_dtype a, cf_dtype b, cf_dtype *result) {
    if (!result) return cf_fail(CF_ERR_ARGUMENT, "promote: the result is NULL");
    if (!cf_dtype_is_valid(a) || !cf_dtype_is_valid(b))
        return cf_fail(CF_ERR_DTYPE, "promote: %d is not a dtype",
                       (int)(cf_dtype_is_valid(a) ? b : a));
    cf_dtype common;
    if (!promote(a, b, &common))
        return cf_fail(CF_ERR_DTYPE, "promote: no dtype holds both %s and %s", cf_dtypes[a].name,
                       cf_dtypes[b].name);
    *result = common;
    return CF_OK;
}

static cf_status refuse_pair(const char *name, const cf_tensor *a, const cf_tensor *b,
                             bool strict) {
    return cf_fail(CF_ERR_DTYPE, "%s: cannot mix %s with %s%s: %s; cast one of them", name,
                   cf_describe(a).text, b->device ? "" : "the bare number ", cf_describe(b).text,
                   strict ? "the device is strict about dtypes" : "no dtype holds both");
}

cf_status cf_promote_operands(const char *name, cf_tensor *const *operands, size_t count,
                              bool strict, cf_dtype *dtype) {
    const cf_tensor *tensor = NULL, *bare = NULL;
    for (size_t i = 0; i < count; i++) {
        const cf_tensor *x = operands[i];
        if (!x->device) {
            /* cf_uint outranks cf_int, since it is there for what an i64 cannot hold. */
            if (!bare || x->dtype > bare->dtype) bare = x;
        } else if (!tensor) {
            tensor = x;
            *dtype = x->dtype;
        } else if (x->dtype != *dtype) {
            if (strict || !promote(*dtype, x->dtype, dtype))
                return refuse_pair(name, tensor, x, strict);
            if (*dtype == x->dtype) tensor = x;
        }
    }
    if (!bare) return CF_OK;
    if (tensor && *dtype == CF_STRING) return refuse_pair(name, tensor, bare, false);
    if (tensor && cf_dtypes[bare->dtype].kind <= cf_dtypes[*dtype].kind) return CF_OK;
    if (tensor && strict) return refuse_pair(name, tensor, bare, true);
    *dtype = bare->dtype == CF_F64 ? CF_F32 : bare->dtype;
    return CF_OK;
}
