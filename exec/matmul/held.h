/* A product of a few rows with a small weight takes no longer than finding out how to run it. So a
 * loop holds on to what one iteration found, and the later ones only call the microkernel. */
#ifndef CF_EXEC_MATMUL_HELD_H
#define CF_EXEC_MATMUL_HELD_H

#include "exec/matmul/matmul.h"
#include "exec/matmul/microkernel.h"

/* Its panels are a packed form's, which lasts as long as the weight and needs no pin. */
typedef struct cf_held_product {
    const cf_microkernel *kernel; /* NULL until a run has filled the rest in. */
    cf_lines panels;
    cf_tile sums;
    int64_t depth, width, row_bytes;
    bool takes_several; /* A lone row takes CF_ROW_PANELS panels at a time. */
} cf_held_product;

/* The same bits as the product that it was filled in for, with these rows as the left operand. */
void cf_held_product_run(const cf_held_product *held, const char *left,
                         const cf_epilogue *epilogue);

#endif
