/** Checked conversion of one number between C's types. Bare numbers and fill values follow it. */
#ifndef CASTFUSE_SCALAR_H
#define CASTFUSE_SCALAR_H

#include "castfuse/dtype.h"

CF_BEGIN_DECLS

/** Every cf_dtype but CF_STRING is also a scalar type, of the same value: (cf_scalar_type)dtype. */
typedef enum cf_scalar_type {
    CF_SCALAR_BOOL = CF_BOOL,
    CF_SCALAR_I8 = CF_I8,
    CF_SCALAR_I16 = CF_I16,
    CF_SCALAR_I32 = CF_I32,
    CF_SCALAR_I64 = CF_I64,
    CF_SCALAR_U8 = CF_U8,
    CF_SCALAR_U16 = CF_U16,
    CF_SCALAR_U32 = CF_U32,
    CF_SCALAR_U64 = CF_U64,
    CF_SCALAR_F16 = CF_F16,   /**< Its bits, in a uint16_t. */
    CF_SCALAR_BF16 = CF_BF16, /**< Its bits, in a uint16_t. */
    CF_SCALAR_F32 = CF_F32,
    CF_SCALAR_F64 = CF_F64,
    CF_SCALAR_FLEX32 = CF_FLEX32, /**< A float. */
    CF_SCALAR_I128 = 256,         /**< An __int128. */
    CF_SCALAR_U128 = 257,         /**< An unsigned __int128. */
    CF_SCALAR_PTRDIFF = 258,      /**< A ptrdiff_t. */
    CF_SCALAR_SIZE = 259          /**< A size_t. */
} cf_scalar_type;

/** Converts `*value` into `*result`; neither needs to be aligned.
 *
 *  Into an integer, a float is truncated (-0.9 gives 0, even when unsigned). A value that then does
 *  not fit, NaN and infinity included, is CF_ERR_VALUE and leaves `*result` alone. Into a float it
 *  is a CF_CAST_DEFAULT: rounded once, to nearest even, with infinity for what is too large. Into
 *  bool, it is `!= 0`. An unknown type is CF_ERR_DTYPE. */
CF_API cf_status cf_scalar_convert(cf_scalar_type from, const void *value, cf_scalar_type to,
                                   void *result);

CF_END_DECLS

#endif
