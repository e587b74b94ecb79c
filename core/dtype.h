/* The dtype table. Cast rules, lowering and conversions derive from its rows. */
#ifndef CF_CORE_DTYPE_H
#define CF_CORE_DTYPE_H

#include "castfuse/dtype.h"

enum { CF_DTYPE_COUNT = CF_STRING + 1 };

/* In the order of promotion. */
typedef enum { CF_KIND_BOOL, CF_KIND_INT, CF_KIND_FLOAT, CF_KIND_STRING } cf_kind;

enum { CF_HAS_SIGN = 1, CF_HAS_INF = 2, CF_HAS_NAN = 4, CF_HAS_MINUS_ZERO = 8, CF_HAS_ZERO = 16 };

typedef struct {
    const char *name;
    cf_kind kind;
    uint8_t size;         /* Bytes in memory. */
    uint8_t bits;         /* Of those, the low bits in use. The rest are written as 0. */
    uint8_t digits;       /* Significant bits, with a float's hidden one and without a sign. */
    uint8_t has;          /* CF_HAS_ flags. */
    int16_t min_exponent; /* A float's smallest normal value is 2 to this; its bias follows. */
    double largest;       /* A float's largest finite value. */
} cf_dtype_info;

extern const cf_dtype_info cf_dtypes[CF_DTYPE_COUNT];

static inline bool cf_dtype_is_valid(cf_dtype dtype) { return (unsigned)dtype < CF_DTYPE_COUNT; }
static inline bool cf_is_float(cf_dtype dtype) { return cf_dtypes[dtype].kind == CF_KIND_FLOAT; }
static inline bool cf_is_int(cf_dtype dtype) { return cf_dtypes[dtype].kind == CF_KIND_INT; }
static inline bool cf_dtype_has(cf_dtype dtype, unsigned flag) {
    return cf_dtypes[dtype].has & flag;
}

/* The dtype that a compound op, a reduction or a library kernel works in: one of 32 or 64 bits. */
static inline cf_dtype cf_working_dtype(cf_dtype dtype) {
    if (cf_dtypes[dtype].size >= sizeof(float)) return dtype;
    return cf_is_float(dtype) ? CF_F32 : CF_I32;
}

/* A set of dtypes, a bit for each. */
typedef uint32_t cf_dtype_set;
_Static_assert(CF_DTYPE_COUNT <= 32, "a set has a bit for each dtype");
static inline cf_dtype_set cf_dtype_bit(cf_dtype dtype) { return (cf_dtype_set)1 << dtype; }

/* The dtypes that hold every value of `dtype`. */
cf_dtype_set cf_dtype_holders(cf_dtype dtype);

#endif
