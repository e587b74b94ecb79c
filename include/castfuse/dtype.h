/** Element types. */
#ifndef CASTFUSE_DTYPE_H
#define CASTFUSE_DTYPE_H

#include "castfuse/base.h"

CF_BEGIN_DECLS

/** Types narrower than a byte take one byte an element, in its low bits, as in NumPy's ml_dtypes.
 *  A bool is a byte, and any but 0 is true. docs/numerics.md gives each float's range. */
typedef enum cf_dtype {
    CF_BOOL = 0,
    CF_I8 = 1,
    CF_I16 = 2,
    CF_I32 = 3,
    CF_I64 = 4,
    CF_U8 = 5,
    CF_U16 = 6,
    CF_U32 = 7,
    CF_U64 = 8,
    CF_F16 = 9,
    CF_BF16 = 10,
    CF_F32 = 11,
    CF_F64 = 12,
    CF_FLEX32 = 13, /**< A dtype of its own, stored and computed as f32. */
    CF_F8E4M3FN = 14,
    CF_F8E4M3FNUZ = 15,
    CF_F8E5M2 = 16,
    CF_F8E5M2FNUZ = 17,
    CF_F8E8M0 = 18,
    CF_F4E2M1 = 19,
    CF_I4 = 20,
    CF_U4 = 21,
    CF_I2 = 22,
    CF_U2 = 23,
    CF_STRING = 24 /**< Each element is a cf_string. */
} cf_dtype;

/** An element of a CF_STRING tensor: any bytes, with no terminator required. */
typedef struct cf_string {
    const char *data;
    size_t size;
} cf_string;

/** What a cast does with a value that its target cannot hold. To bool is always `!= 0`. */
typedef enum cf_cast_mode {
    /** Integers wrap. A float truncates into an integer and is clamped, NaN giving 0. Out of a
     *  float's range comes infinity, or else NaN, or else its largest value. */
    CF_CAST_DEFAULT = 0,
    /** Clamps to the target's finite range, infinity too. */
    CF_CAST_SATURATE = 1,
    /** Into an integer, a value that does not fit is CF_ERR_VALUE. Into a float, as the default. */
    CF_CAST_CHECKED = 2
} cf_cast_mode;

/** The short name, such as "f16". NULL for a value that is no dtype, so a loop from 0 can end. */
CF_API const char *cf_dtype_name(cf_dtype dtype);

/** Looks a dtype up by its short name. CF_ERR_DTYPE if there is none. */
CF_API cf_status cf_dtype_from_name(const char *name, cf_dtype *dtype);

/** The bytes that an element takes; 0 for a value that is no dtype. */
CF_API size_t cf_dtype_size(cf_dtype dtype);

/* Each of these is false for a value that is no dtype. */

/** True for floats of every width. */
CF_API bool cf_dtype_is_float(cf_dtype dtype);
/** True for signed and unsigned integers, and false for bool. */
CF_API bool cf_dtype_is_integer(cf_dtype dtype);
/** Whether the dtype has negative values. */
CF_API bool cf_dtype_is_signed(cf_dtype dtype);
/** Whether every value of `narrow`, infinities, NaN and -0 included, is a value of `wide`. */
CF_API bool cf_dtype_holds(cf_dtype wide, cf_dtype narrow);

CF_END_DECLS

#endif
