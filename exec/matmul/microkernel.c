#include "exec/matmul/microkernel.h"

static bool takes(const cf_microkernel *row, cf_dtype b) {
    return row->layout == CF_LAYOUT_VNNI ? cf_dtypes[b].bits <= cf_dtypes[row->b].bits
                                         : b == row->b;
}

const cf_microkernel *cf_find_microkernel(const cf_context *context, cf_dtype b, cf_dtype sum,
                                          cf_panel_layout layout) {
    const cf_microkernel_table *table = CF_ISA_PICK(context->isa, cf_microkernels);
    for (const cf_microkernel *row = table->rows; row < table->rows + table->count; row++)
        if (row->layout == layout && row->sum == sum && takes(row, b) &&
            !(row->needs & ~context->features))
            return row;
    return NULL;
}
