/* A term's value in IR lanes, and the lowerings that make one from others. */
#ifndef CF_FUSION_LOWER_VALUE_H
#define CF_FUSION_LOWER_VALUE_H

#include "fusion/lower/builder.h"

/* Arithmetic reads one form, and stores, selects and bitcasts read the other. So a loaded NaN keeps
 * its payload through a copy, and a result that is only stored is never decoded. */
typedef struct {
    cf_dtype dtype;
    cf_val number; /* The exact value, in the dtype's lane. */
    /* Its encoding, in the low bits of an integer lane. The rest hold anything, but for a bool. */
    cf_val bits;
    /* A NaN in `number` may have payload below a bf16's, which rounding could carry into the sign.
     * Values that come from integers and bf16 by plain arithmetic do not, and so round faster. */
    bool long_nan;
    bool clamps;  /* `bits` is the encoding alone, or negative where that is 0. */
    cf_val whole; /* If not 0, a float lane with this integer's value, from which it came. */
} cf_value;

/* The result of an op that can fail, with the MASK of the lanes in which it does. */
typedef struct {
    cf_value value;
    cf_val fault;
} cf_outcome;

static inline cf_outcome cf_faultless(cf_ir_builder *b, cf_value value) {
    return (cf_outcome){value, cf_ir_bits(b, CF_IR_MASK, 0)};
}

/* value.c: how each dtype rides in a lane. */

cf_ir_type cf_lane_of(cf_dtype dtype);
/* True of u32 and u64, whose top bit a signed instruction would misread. */
static inline bool cf_fills_lane(cf_dtype dtype) {
    return cf_dtypes[dtype].digits == cf_ir_width(cf_lane_of(dtype));
}
/* From a number that the dtype holds. */
cf_value cf_value_of_number(cf_ir_builder *b, cf_dtype dtype, cf_val number);
/* From an encoding. For an integer, this is what wraps a result. */
cf_value cf_value_of_bits(cf_ir_builder *b, cf_dtype dtype, cf_val bits);
/* A float's encoding, with every NaN as the canonical one. */
cf_val cf_canonical_bits(cf_ir_builder *b, cf_value x);
/* Rounds a lane of the dtype's own type to a float dtype. */
cf_value cf_value_rounded(cf_ir_builder *b, cf_dtype dtype, cf_val x, bool saturate, bool long_nan);
/* Rounds an F64 lane to a dtype that has only the powers of two. */
cf_value cf_value_power_of_two(cf_ir_builder *b, cf_dtype dtype, cf_val x, bool saturate,
                               int rounding);

/* cast.c. `mode` is that of a CAST. */
cf_outcome cf_lower_cast(cf_ir_builder *b, cf_value x, cf_dtype to, unsigned mode);

/* arithmetic.c: the ops whose operands all have one dtype. Spare operands repeat the first. */
cf_outcome cf_lower_arithmetic(cf_ir_builder *b, cf_op op, const cf_value in[3]);
/* The one instruction that does ADD, MUL, MIN, MAX and their like. */
cf_ir_op cf_instruction_for(cf_op op, cf_dtype dtype);

/* math.c: a function of floats, on F32 or F64 lanes. `y` counts only if it takes two. */
cf_val cf_lower_function(cf_ir_builder *b, cf_op op, cf_val x, cf_val y);

#endif
