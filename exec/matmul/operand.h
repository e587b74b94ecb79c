/* Reads part of an operand, whatever its dtype and layout, in the form that the kernels take. */
#ifndef CF_EXEC_MATMUL_OPERAND_H
#define CF_EXEC_MATMUL_OPERAND_H

#include "exec/matmul/kernels.h"
#include "exec/matmul/matmul.h"
#include "exec/matmul/microkernel.h"

typedef struct {
    cf_matrix matrix;
    int64_t extent, depth; /* The lengths of its outer and inner walks. */
    cf_dtype wide;         /* What it is read as. */
    int width;             /* The columns in a panel. */
    cf_isa isa;
    const cf_widen_kernels *kernels;
    /* If not NULL, a copy as [distinct batch entry][panel][k][width], with zeros past the extent.
     */
    const char *packed;
    cf_dtype packed_dtype;
    bool may_halve; /* It is f32, and is best packed as bf16 if that changes no value. */
} cf_matmul_operand;

/* Positions `outer` and on by `k` and on, of one batch entry. */
typedef struct {
    int64_t entry, outer, count, k, depth;
} cf_patch;

static inline cf_matmul_operand cf_matmul_operand_of(const cf_matrix *matrix, int64_t extent,
                                                     int64_t depth, cf_dtype wide, cf_isa isa) {
    return (cf_matmul_operand){.matrix = *matrix,
                               .extent = extent,
                               .depth = depth,
                               .wide = wide,
                               .width = cf_panel_bytes(isa) / cf_dtypes[wide].size,
                               .isa = isa,
                               .kernels = CF_ISA_PICK(isa, cf_widening)};
}

static inline bool cf_walk_is_dense(cf_walk walk) {
    return walk.rank == 0 || (walk.rank == 1 && walk.axes[0].stride == 1);
}

static inline const char *cf_matmul_operand_entry(const cf_matmul_operand *operand, int64_t entry) {
    const cf_matrix *matrix = &operand->matrix;
    return (const char *)matrix->data +
           cf_walk_offset(matrix->batch, entry) * cf_dtypes[matrix->dtype].size;
}

/* Which of the distinct matrices a batch entry is, counting those that are broadcast once. */
int64_t cf_distinct_entry(cf_walk batch, int64_t entry);

/* How many columns are packed in front of a panel. */
static inline int64_t cf_packed_column(const cf_matmul_operand *operand, cf_patch patch) {
    int64_t entry = cf_distinct_entry(operand->matrix.batch, patch.entry);
    return patch.outer + (entry ? entry * cf_round_up(operand->extent, operand->width) : 0);
}

/* The byte offsets of `count` positions, for elements of `size` bytes. */
void cf_walk_offsets(cf_walk walk, int64_t start, int64_t count, int size, int64_t *offsets);

/* Copies up to CF_SQUARE lines of a panel in their stored dtype, with zeros past the extent. */
enum { CF_SQUARE = 64 };
void cf_copy_panel(const cf_matmul_operand *operand, cf_patch patch, char *to);

/* Widens a patch into a line for each outer position, or into a line for each k. Each line needs
 * CF_SPARE_BYTES more than its elements, unless it is a panel's. */
void cf_read_rows(const cf_matmul_operand *operand, cf_patch patch, char *to, int64_t stride);
void cf_read_columns(const cf_matmul_operand *operand, cf_patch patch, char *to, int64_t stride);

/* The lines of a panel as they are stored, with NULL data if they are not in memory as such. */
cf_lines cf_stored_panel(const cf_matmul_operand *operand, cf_patch patch);

/* A panel in the wide dtype: in `scratch`, unless it is packed in that dtype already. */
const char *cf_wide_panel(const cf_matmul_operand *operand, cf_patch patch, char *scratch);

/* How `tiles` tiles of `steps` steps each should prefetch a panel. */
cf_ahead cf_panel_ahead(const cf_matmul_operand *operand, cf_patch patch, int64_t tiles,
                        int64_t steps);

#endif
