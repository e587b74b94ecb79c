/* Readies a product's operands, chooses its microkernels, and sizes its steps to the caches. */
#include "core/error.h"
#include "core/residence.h"
#include "exec/copy.h"
#include "exec/matmul/bytes.h"
#include "exec/matmul/quantized.h"
#include "exec/matmul/weights.h"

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

static void init_zero_points(cf_product *product, const cf_matmul_call *matmul) {
    product->right_zero_count = matmul->attrs.at[CF_ZEROS_B_STEP] ? matmul->batch * matmul->n : 1;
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

/* Only weights are worth laying out in pairs. */
static bool suits_pairs(const cf_product *product) {
    const cf_matrix *left = &product->left.matrix;
    return left->dtype == CF_BF16 && product->right.matrix.dtype == CF_BF16 && !product->windows &&
           cf_walk_is_dense(left->inner) && product->left.depth % 2 == 0 &&
           2 * product->right.extent > product->right.width;
}

static const cf_microkernel *choose_microkernel(const cf_product *product, bool packed,
                                                const cf_context *context) {
    const cf_dtype sum = product->dtype;
    if (product->mode == CF_ON_CHANNELS)
        return cf_find_microkernel(context, sum, sum, CF_LAYOUT_CHANNELS);
    if (product->on_bytes)
        return cf_find_microkernel(context, product->right.matrix.dtype, sum, CF_LAYOUT_VNNI);
    if (cf_suits_planes(product)) return cf_find_microkernel(context, sum, sum, CF_LAYOUT_PLANES);
    const cf_microkernel *pairs = packed && suits_pairs(product)
                                      ? cf_find_microkernel(context, CF_BF16, sum, CF_LAYOUT_PAIRS)
                                      : NULL;
    return pairs ? pairs : cf_find_microkernel(context, sum, sum, CF_LAYOUT_PANEL);
}

/* As few panels as whole ones would take, and as narrow as that allows. */
static int narrow_width(const cf_matmul_operand *right) {
    const int lanes = CF_ISA_PICK(right->isa, cf_microkernels)->vector_bytes / (int)sizeof(float);
    return (int)cf_round_up(cf_ceil_div(right->extent, cf_ceil_div(right->extent, right->width)),
                            lanes);
}

void cf_product_init(cf_product *product, const cf_matmul_call *matmul, bool swapped,
                     const cf_context *context) {
    const cf_isa isa = context->isa;
    *product = (cf_product){.batch = matmul->batch,
                            .dtype = matmul->dtype,
                            .mode = matmul->mode,
                            .windows = matmul->mode ? cf_windows_of(matmul->attrs) : NULL,
                            .on_bytes = is_of_bytes(matmul)};
    cf_matmul_operand *a = swapped ? &product->right : &product->left;
    cf_matmul_operand *b = swapped ? &product->left : &product->right;
    *a = cf_matmul_operand_of(&matmul->a, matmul->m, matmul->k, matmul->dtype, isa);
    *b = cf_matmul_operand_of(&matmul->b, matmul->n, matmul->k, matmul->dtype, isa);
    if (matmul->op == CF_OP_MATMUL_INT) init_zero_points(product, matmul);
    /* A convolution reads each weight many times, and would only have to widen it. */
    product->right.may_halve =
        !product->windows && product->dtype == CF_F32 && product->right.matrix.dtype == CF_F32;
    product->kernel = choose_microkernel(product, true, context);
    bool in_twos = product->mode == CF_ON_CHANNELS && product->on_bytes;
    if (product->kernel->narrows && !in_twos) product->right.width = narrow_width(&product->right);
    product->line_bytes = product->right.width * cf_dtypes[product->dtype].size;
}

static void visit_stored_weights(const cf_product *product, void (*visit)(cf_buffer *, cf_pin)) {
    const cf_matmul_operand *operands[] = {&product->left, &product->right};
    for (size_t i = 0; i < CF_COUNT(operands); i++)
        if (operands[i]->matrix.weight && !operands[i]->packed)
            visit(operands[i]->matrix.weight, CF_PIN_PRODUCT);
    for (size_t i = 0; product->on_bytes && i < CF_COUNT(product->zero_point_weights); i++)
        visit(product->zero_point_weights[i], CF_PIN_PRODUCT);
}

cf_status cf_product_begin(cf_product *product, const cf_blocking blockings[2],
                           const cf_context *context) {
    const cf_panel_layout layout = blockings[true].kernel->layout;
    cf_form form = layout == CF_LAYOUT_VNNI    ? CF_FORM_VNNI
                   : layout == CF_LAYOUT_PAIRS ? CF_FORM_PAIRS
                                               : CF_FORM_PANELS;
    CF_TRY(cf_use_packed_weights(&product->right, form, context));
    product->blocking = &blockings[product->right.packed != NULL];
    visit_stored_weights(product, cf_buffer_pin);
    if (product->on_bytes) cf_read_zero_points(product);
    return CF_OK;
}

void cf_product_end(const cf_product *product) { visit_stored_weights(product, cf_buffer_unpin); }

static const cf_microkernel *choose_streaming(const cf_product *product, cf_dtype stored,
                                              const cf_context *context) {
    const cf_dtype sum = product->dtype;
    if (product->line_bytes < cf_panel_bytes(context->isa)) return NULL;
    return cf_find_microkernel(context, stored, sum, CF_LAYOUT_STORED);
}

static const cf_block_method *method_for(cf_panel_layout layout) {
    switch (layout) {
    case CF_LAYOUT_VNNI: return &cf_by_bytes;
    case CF_LAYOUT_PAIRS: return &cf_by_pairs;
    case CF_LAYOUT_PLANES: return &cf_by_planes;
    case CF_LAYOUT_CHANNELS: return &cf_by_channels;
    default: return &cf_by_panels;
    }
}

/* The length, a multiple of CF_BLOCK_MULTIPLE, that cuts `total` into equal parts near `limit`. */
static int32_t even_part(int64_t total, int64_t limit) {
    return (int32_t)cf_round_up(cf_ceil_div(total, cf_ceil_div(total, limit)), CF_BLOCK_MULTIPLE);
}

static void size_steps(const cf_product *product, int64_t task_rows, bool packed,
                       cf_blocking *blocking) {
    const cf_matmul_operand *right = &product->right;
    const int64_t max_rows = blocking->max_rows, size = cf_dtypes[blocking->kernel->a].size;
    /* Windows overlap, and so take far less of the cache than their count. */
    const cf_matrix *left = &product->left.matrix;
    bool overlaps = product->windows || (left->inner.rank > 1 && left->dtype == product->dtype);
    int64_t sharing = overlaps ? WINDOW_SHARING : 1;
    int64_t slice = cf_min64(LONGEST_SLICE, cf_quotient(sharing * LEFT_BYTES, max_rows * size));
    /* Many tiles do better on one long run than with their panel in the first-level cache. */
    int64_t chunk_bytes = task_rows > FEW_ROWS ? LONG_CHUNK_BYTES : SHORT_CHUNK_BYTES;
    if (product->on_bytes) {
        slice = cf_min64(LONGEST_SLICE_OF_BYTES, cf_quotient(LEFT_BYTES_OF_BYTES, max_rows * size));
    } else if (task_rows <= FEW_ROWS && !packed && cf_walk_step(right->matrix.outer) == 1 &&
               right->extent > 4 * right->width) {
        /* The matrix comes from memory, which is fast only in the order that it is stored in. */
        slice = max_rows <= CF_TILE_ROWS ? SWEPT_LINES : 2 * SWEPT_LINES;
    }

    blocking->slice = even_part(product->left.depth, slice);
    blocking->chunk = even_part(blocking->slice, chunk_bytes / product->line_bytes);
}

size_t cf_product_fit(const cf_product *product, const cf_task_size *size,
                      const cf_context *context, cf_blocking blockings[2]) {
    for (int packed = 0; packed < 2; packed++) {
        cf_blocking *blocking = &blockings[packed];
        const cf_microkernel *kernel =
            packed ? product->kernel : choose_microkernel(product, false, context);
        *blocking = (cf_blocking){
            .method = method_for(kernel->layout),
            .kernel = kernel,
            .streaming = choose_streaming(product, product->right.matrix.dtype, context),
            .streaming_halved =
                product->right.may_halve ? choose_streaming(product, CF_BF16, context) : NULL,
            .ragged = kernel->layout == CF_LAYOUT_PANEL && !product->windows
                          ? cf_find_microkernel(context, kernel->b, kernel->sum, CF_LAYOUT_RAGGED)
                          : NULL,
            .max_rows = (int32_t)size->block_rows[packed]};
        size_steps(product, size->rows, packed, blocking);
        blocking->method->divide_scratch(product, size, packed, blocking);
    }
    return (size_t)cf_max64(blockings[0].scratch_bytes, blockings[1].scratch_bytes);
}

void cf_finish_tile(const cf_epilogue *epilogue, const cf_matmul_call *matmul, cf_isa isa,
                    int thread, const cf_tile *tile) {
    if (epilogue->finish) {
        epilogue->finish(epilogue->shared, thread, tile);
        return;
    }
    const int64_t size = cf_dtypes[matmul->dtype].size;
    int64_t first = (tile->batch * matmul->m + tile->row) * matmul->n + tile->col;
    cf_copy_plane(isa, (cf_plane){(char *)epilogue->out + first * size, matmul->n, 1},
                  (cf_plane){tile->data, tile->stride, 1}, tile->rows, tile->cols, (int)size);
}

int64_t cf_matmul_nanoseconds(const cf_matmul_call *matmul) {
    /* Reading an element of an operand costs as much as several multiplications by it. */
    double products = (double)matmul->batch * (double)(matmul->m + 8) * (double)(matmul->n + 8) *
                      (double)(matmul->k + 8);
    return products < 9e19 ? (int64_t)(products / 40) : INT64_MAX / 4;
}
