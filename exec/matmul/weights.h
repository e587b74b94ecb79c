/* Weights that are read again and again are packed into panels once, at their own width; or as
 * bf16, if that holds every value of an f32 one. */
#ifndef CF_EXEC_MATMUL_WEIGHTS_H
#define CF_EXEC_MATMUL_WEIGHTS_H

#include "exec/matmul/operand.h"

typedef enum {
    CF_FORM_PANELS,
    /* Of i8: a panel has a line for every four of k, and then a line of column sums. */
    CF_FORM_VNNI,
    /* Of bf16: a line for every two of k, and then one whose first byte says if any is tiny. */
    CF_FORM_PAIRS,
    /* Plus a cf_format_id. Of u8 rows of GGUF's blocks, as blocks/layout.h says. */
    CF_FORM_BLOCKS
} cf_form;

/* What the VNNI layout adds to a value, to bring it into the range of i8. */
static inline int32_t cf_vnni_bias(cf_dtype stored) { return stored == CF_U8 ? -128 : 0; }

static inline int64_t cf_vnni_lines(int64_t depth) { return cf_ceil_div(depth, 4) + 1; }

static inline int64_t cf_pair_lines(int64_t depth) { return depth / 2 + 1; }

/* Writes one panel of an unpacked operand in the VNNI layout. patch.k is a multiple of 4. */
void cf_read_vnni(const cf_matmul_operand *right, cf_patch patch, char *to);

/* Sets operand->packed if the operand is a weight that has been used before. The first use reads it
 * where it lies: packing costs several uses' time, and a model that runs once would never gain.
 * (GGUF's blocks are packed at once, since any use has to interleave them.)
 * The packed form then replaces the weight (core/residence.h), so an operand that is left unpacked
 * has to be pinned. */
cf_status cf_use_packed_weights(cf_matmul_operand *operand, cf_form form,
                                const cf_context *context);

#endif
