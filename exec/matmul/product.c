/* Readies a product's operands, chooses its microkernels, and sizes its steps to the caches. */
#include "core/error.h"
#include "core/residence.h"
#include "exec/matmul/block.h"
#include "exec/matmul/quantized.h"
#include "exec/matmul/weights.h"

#include <string.h>

enum {
    LEFT_BYTES = 256 << 10, /* Of the left operand in a slice. */
    SHORT_CHUNK_BYTES = 16 << 10,
    LONG_CHUNK_BYTES = 256 << 10,
    FEW_ROWS = 6 * CF_TILE_ROWS,
    LONGEST_SLICE = 4096,
    /* Of a product of bytes, whose panels are a quarter the size and leave the rows more room. */
    LEFT_BYTES_OF_BYTES = 384 << 10,
    LONGEST_SLICE_OF_BYTES = 2048,
    WINDOW_SHARING = 4,
    /* With few rows, lines of k are swept side by side: as many as the hardware can prefetch. */
    SWEPT_LINES = 16,
};

/* A contiguous [n, length] part of block-quantised weights. */
static cf_matmul_operand coded_operand(const cf_matrix *stored, cf_axis axes[2], int64_t n,
                                       int64_t length, cf_dtype wide, cf_isa isa) {
    axes[0] = (cf_axis){n, length};
    axes[1] = (cf_axis){length, 1};
    cf_matrix matrix = {.data = stored->data,
                        .dtype = wide == CF_I32 ? CF_I32 : stored->dtype,
                        .outer = {n > 1, &axes[0]},
                        .inner = {length > 1, &axes[1]},
                        .weight = stored->weight};
    return cf_matmul_operand_of(&matrix, n, length, wide, isa);
}

static void init_blocks(cf_product *product, const cf_matmul_call *matmul, cf_isa isa) {
    product->bits = (int)matmul->attrs.at[CF_BLOCKS_BITS];
    product->block_length = matmul->attrs.at[CF_BLOCKS_LENGTH];
    int64_t n = matmul->n, blocks = cf_ceil_div(matmul->k, product->block_length);
    int64_t words = blocks * product->block_length * product->bits / 32;
    cf_axis(*axes)[3] = product->axes;
    product->right = coded_operand(&matmul->b, axes[0], n, words, CF_I32, isa);
    product->scales = coded_operand(&matmul->extras[0], axes[1], n, blocks, CF_F32, isa);
    if (matmul->extras[1].data)
        product->zeros = coded_operand(&matmul->extras[1], axes[1], n, blocks, CF_F32, isa);
}

/* Gives the contiguous right operand of a product with zero points its walks. */
static void init_zero_points(cf_product *product, const cf_matmul_call *matmul) {
    cf_axis *axes = product->axes[0];
    axes[0] = (cf_axis){matmul->batch, matmul->k * matmul->n};
    axes[1] = (cf_axis){matmul->k, matmul->n};
    axes[2] = (cf_axis){matmul->n, 1};
    cf_matrix *b = &product->right.matrix;
    b->batch = (cf_walk){matmul->batch > 1, &axes[0]};
    b->inner = (cf_walk){matmul->k > 1, &axes[1]};
    b->outer = (cf_walk){matmul->n > 1, &axes[2]};
    for (int i = 0; i < 2; i++) {
        int64_t step = matmul->attrs.at[i == 0 ? CF_ZEROS_A_STEP : CF_ZEROS_B_STEP];
        product->zero_points[i] = (cf_lines){matmul->extras[i].data, step, matmul->extras[i].dtype};
        product->zero_point_weights[i] = matmul->extras[i].weight;
    }
}

static bool is_of_bytes(const cf_matmul_call *matmul) {
    bool narrow = cf_dtypes[matmul->a.dtype].size == 1 && cf_dtypes[matmul->b.dtype].size == 1;
    return matmul->op == CF_OP_MATMUL_INT || (matmul->dtype == CF_I32 && narrow);
}

void cf_product_init(cf_product *product, const cf_matmul_call *matmul, bool swapped, cf_isa isa) {
    cf_matmul_operand a =
        cf_matmul_operand_of(&matmul->a, matmul->m, matmul->k, matmul->dtype, isa);
    cf_matmul_operand b =
        cf_matmul_operand_of(&matmul->b, matmul->n, matmul->k, matmul->dtype, isa);
    *product = (cf_product){.left = swapped ? b : a,
                            .right = swapped ? a : b,
                            .dtype = matmul->dtype,
                            .panel_bytes = cf_panel_bytes(isa),
                            .on_bytes = is_of_bytes(matmul)};
    if (matmul->op == CF_OP_MATMUL_BLOCKS) init_blocks(product, matmul, isa);
    if (matmul->op == CF_OP_MATMUL_INT) init_zero_points(product, matmul);
}

static void visit_stored_weights(const cf_product *product, void (*visit)(cf_buffer *, cf_pin)) {
    const cf_matmul_operand *operands[] = {&product->left, &product->right, &product->scales,
                                           &product->zeros};
    for (size_t i = 0; i < CF_COUNT(operands); i++)
        if (operands[i]->matrix.weight && !operands[i]->packed)
            visit(operands[i]->matrix.weight, CF_PIN_PRODUCT);
    for (size_t i = 0; product->on_bytes && i < CF_COUNT(product->zero_point_weights); i++)
        visit(product->zero_point_weights[i], CF_PIN_PRODUCT);
}

cf_status cf_product_begin(cf_product *product, const cf_blocking blockings[2],
                           const cf_context *context) {
    cf_form form = product->on_bytes ? CF_FORM_VNNI : CF_FORM_PANELS;
    CF_TRY(cf_use_packed_weights(&product->right, form, context));
    if (product->bits) {
        CF_TRY(cf_use_packed_weights(&product->scales, form, context));
        CF_TRY(cf_use_packed_weights(&product->zeros, form, context));
    }
    product->blocking = &blockings[product->right.packed != NULL];
    visit_stored_weights(product, cf_buffer_pin);
    return CF_OK;
}

void cf_product_end(const cf_product *product) { visit_stored_weights(product, cf_buffer_unpin); }

static void choose_microkernels(const cf_product *product, const cf_context *context,
                                cf_blocking *blocking) {
    const cf_dtype sum = product->dtype, stored = product->right.matrix.dtype;
    const int64_t width = product->right.width, last = (product->right.extent - 1) % width + 1;
    cf_panel_layout layout = product->on_bytes ? CF_LAYOUT_VNNI : CF_LAYOUT_PANEL;
    cf_dtype b = product->on_bytes ? stored : sum;
    blocking->kernel = cf_find_microkernel(context, b, sum, layout, width);
    blocking->edge = cf_find_microkernel(context, b, sum, layout, last);
    if (blocking->edge->a != blocking->kernel->a) blocking->edge = blocking->kernel;
    if (!product->bits) {
        blocking->streaming = cf_find_microkernel(context, stored, sum, CF_LAYOUT_STORED, width);
    } else if (blocking->max_rows <= CF_TILE_ROWS) {
        cf_dtype codes = product->bits == 2 ? CF_U2 : product->bits == 4 ? CF_U4 : CF_U8;
        blocking->streaming = cf_find_microkernel(context, codes, sum, CF_LAYOUT_BLOCKS, width);
    }
}

/* The length, a multiple of CF_BLOCK_MULTIPLE, that cuts `total` into equal parts near `limit`. */
static int32_t even_part(int64_t total, int64_t limit) {
    return (int32_t)cf_round_up(cf_ceil_div(total, cf_ceil_div(total, limit)), CF_BLOCK_MULTIPLE);
}

static void size_steps(const cf_product *product, bool packed, cf_blocking *blocking) {
    const cf_matmul_operand *right = &product->right;
    const int64_t max_rows = blocking->max_rows, size = cf_dtypes[blocking->kernel->a].size;
    /* Windows that are read in place overlap, and so take far less of the cache than their count.
     */
    const cf_matrix *left = &product->left.matrix;
    int64_t sharing = left->inner.rank > 1 && left->dtype == product->dtype ? WINDOW_SHARING : 1;
    int64_t slice = cf_min64(LONGEST_SLICE, cf_quotient(sharing * LEFT_BYTES, max_rows * size));
    /* Many tiles do better on one long run than with their panel in the first-level cache. */
    int64_t chunk_bytes = max_rows > FEW_ROWS ? LONG_CHUNK_BYTES : SHORT_CHUNK_BYTES;
    if (product->on_bytes) {
        slice = cf_min64(LONGEST_SLICE_OF_BYTES, cf_quotient(LEFT_BYTES_OF_BYTES, max_rows * size));
    } else if (product->bits && blocking->streaming) { /* A chunk is then a whole slice. */
        chunk_bytes = LONG_CHUNK_BYTES;
        slice = cf_min64(slice, chunk_bytes / CF_MAX_PANEL_BYTES);
    } else if (max_rows <= FEW_ROWS && !packed && !product->bits &&
               cf_walk_step(right->matrix.outer) == 1 && right->extent > 4 * right->width) {
        /* The matrix comes from memory, which is fast only in the order that it is stored in. */
        slice = max_rows <= CF_TILE_ROWS ? SWEPT_LINES : 2 * SWEPT_LINES;
    }

    blocking->slice = even_part(product->left.depth, slice);
    blocking->chunk = even_part(blocking->slice, chunk_bytes / product->panel_bytes);
}

size_t cf_product_fit(const cf_product *product, int64_t max_rows, int64_t max_cols,
                      const cf_context *context, cf_blocking blockings[2]) {
    cf_blocking chosen = {.max_rows = (int32_t)max_rows};
    choose_microkernels(product, context, &chosen);
    for (int packed = 0; packed < 2; packed++) {
        cf_blocking *blocking = &blockings[packed];
        *blocking = chosen;
        size_steps(product, packed, blocking);
        if (product->on_bytes)
            cf_bytes_divide_scratch(product, packed ? 0 : max_cols, blocking);
        else
            cf_block_divide_scratch(product, blocking);
    }
    return (size_t)cf_max64(blockings[0].scratch_bytes, blockings[1].scratch_bytes);
}

void cf_finish_tile(const cf_epilogue *epilogue, const cf_matmul_call *matmul, int thread,
                    const cf_tile *tile) {
    if (epilogue->finish) {
        epilogue->finish(epilogue->shared, thread, tile);
        return;
    }
    const int64_t size = cf_dtypes[matmul->dtype].size;
    int64_t first = (tile->batch * matmul->m + tile->row) * matmul->n + tile->col;
    for (int64_t i = 0; i < tile->rows; i++)
        memcpy((char *)epilogue->out + (first + i * matmul->n) * size,
               (const char *)tile->data + i * tile->stride * size, (size_t)(tile->cols * size));
}

int64_t cf_matmul_nanoseconds(const cf_matmul_call *matmul) {
    /* Reading an element of an operand costs as much as several multiplications by it. */
    double products = (double)matmul->batch * (double)(matmul->m + 8) * (double)(matmul->n + 8) *
                      (double)(matmul->k + 8);
    return products < 9e19 ? (int64_t)(products / 40) : INT64_MAX / 4;
}
