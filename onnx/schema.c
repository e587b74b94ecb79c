#include "onnx/schema.h"

#include "core/dtype.h"
#include "core/error.h"
#include "core/integers.h"

#include <inttypes.h>

enum { COMPLEX64 = 14, COMPLEX128 = 15 };

static const cf_onnx_type types[] = {
    {1, "float", CF_F32, TENSOR_FLOATS},
    {2, "uint8", CF_U8, TENSOR_INT32S},
    {3, "int8", CF_I8, TENSOR_INT32S},
    {4, "uint16", CF_U16, TENSOR_INT32S},
    {5, "int16", CF_I16, TENSOR_INT32S},
    {6, "int32", CF_I32, TENSOR_INT32S},
    {7, "int64", CF_I64, TENSOR_INT64S},
    {8, "string", CF_STRING, TENSOR_STRINGS},
    {9, "bool", CF_BOOL, TENSOR_INT32S},
    {10, "float16", CF_F16, TENSOR_INT32S},
    {11, "double", CF_F64, TENSOR_DOUBLES},
    {12, "uint32", CF_U32, TENSOR_UINT64S},
    {13, "uint64", CF_U64, TENSOR_UINT64S},
    {16, "bfloat16", CF_BF16, TENSOR_INT32S},
    {17, "float8e4m3fn", CF_F8E4M3FN, TENSOR_INT32S},
    {18, "float8e4m3fnuz", CF_F8E4M3FNUZ, TENSOR_INT32S},
    {19, "float8e5m2", CF_F8E5M2, TENSOR_INT32S},
    {20, "float8e5m2fnuz", CF_F8E5M2FNUZ, TENSOR_INT32S},
    {21, "uint4", CF_U4, TENSOR_INT32S},
    {22, "int4", CF_I4, TENSOR_INT32S},
    {23, "float4e2m1", CF_F4E2M1, TENSOR_INT32S},
    {24, "float8e8m0", CF_F8E8M0, TENSOR_INT32S},
    {25, "uint2", CF_U2, TENSOR_INT32S},
    {26, "int2", CF_I2, TENSOR_INT32S},
};

const cf_onnx_type *cf_onnx_type_of_code(int64_t code) {
    for (size_t i = 0; i < CF_COUNT(types); i++)
        if (types[i].code == code) return &types[i];
    if (code == COMPLEX64 || code == COMPLEX128)
        cf_fail(CF_ERR_UNSUPPORTED, "complex numbers (data type %" PRId64 ") are not supported",
                code);
    else /* A later ONNX may have added it. */
        cf_fail(code > 0 ? CF_ERR_UNSUPPORTED : CF_ERR_FORMAT, "unknown data type %" PRId64, code);
    return NULL;
}

/* strcasecmp would follow the locale, and a Turkish one has no capital I for "int8". */
static bool is_spelling_of(const char *name, const char *lower) {
    for (; *lower; name++, lower++)
        if (*name != *lower && !(*lower >= 'a' && *name == *lower - 'a' + 'A')) return false;
    return *name == 0;
}

const cf_onnx_type *cf_onnx_type_of_name(const char *name) {
    for (size_t i = 0; i < CF_COUNT(types); i++)
        if (is_spelling_of(name, types[i].name)) return &types[i];
    cf_fail(CF_ERR_FORMAT, "unknown data type '%.200s'", name);
    return NULL;
}

const cf_onnx_type *cf_onnx_type_of_dtype(cf_dtype dtype) {
    for (size_t i = 0; i < CF_COUNT(types); i++)
        if (types[i].dtype == dtype) return &types[i];
    return &types[0]; /* flex32, which ONNX lacks, is stored as a float. */
}

int cf_onnx_per_byte(cf_dtype dtype) {
    int bits = cf_dtypes[dtype].bits;
    return bits == 2 || bits == 4 ? 8 / bits : 1;
}
