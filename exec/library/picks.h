/* Every form of indexing is a list of picks, each a run of `inner` elements of the table. Their
 * offsets are found a block at a time, and then the elements are moved. */
#ifndef CF_EXEC_LIBRARY_PICKS_H
#define CF_EXEC_LIBRARY_PICKS_H

#include "exec/library/parts.h"

enum { CF_PICK_BLOCK = 256 };

/* The picks form rows. A pick's offset is its row's base, plus column * column_step, plus
 * index * stride for each of its `depth` indices. */
typedef struct {
    const cf_library_call *call;
    cf_indexing form;
    int axis, depth; /* The indexed axes of the table. */
    int64_t strides[CF_MAX_RANK + 1];
    int64_t rows, columns, column_step;
    int64_t inner, size;
    cf_isa isa;
    bool evicted; /* The table is a weight that is held only in a packed form. */
    atomic_bool failed;
} cf_picks;

void cf_describe_picks(cf_picks *job, const cf_library_call *call, cf_isa isa);
int64_t cf_row_base(const cf_picks *job, int64_t row);

/* Finds the offsets, in elements, of some consecutive picks. False if an index is out of range. */
bool cf_locate_picks(cf_picks *job, int64_t first, int64_t count, int64_t *offsets);

/* Looks in order and on one thread, so that the error never depends on who saw one first. */
cf_status cf_check_indices(const cf_picks *job);

/* Copies between runs at `offsets` in the table and the same runs `pitch` bytes apart. */
typedef struct {
    char *table, *listed;
    const int64_t *offsets;
    int64_t count, size, pitch;
    bool into_table;
} cf_transfer;

void cf_move_runs(const cf_transfer *job, int64_t bytes);

/* The position that an index means; at least `extent` if it is out of range. */
CF_SPECIALISED uint64_t cf_resolve(int64_t index, int64_t extent, bool is_signed) {
    return (uint64_t)index + (is_signed && index < 0 ? (uint64_t)extent : 0);
}

CF_SPECIALISED int64_t cf_index_at(const void *indices, int64_t at, cf_dtype dtype) {
    int64_t word = cf_word_get(indices, at, dtype == CF_I64 || dtype == CF_U64);
    return dtype == CF_U32 ? (uint32_t)word : word;
}

/* Adds to the offsets of some picks what their indices say. False if one is out of range. */
typedef bool cf_add_coordinates_fn(const cf_picks *job, int64_t first, int64_t count,
                                   int64_t *offsets);
CF_ISA_DECLARE(cf_add_coordinates_fn, cf_add_coordinates);

/* Single elements of rows of `extent`, by the same indices in each. Strides count bytes. */
typedef struct {
    char *to;
    const char *from;
    int64_t to_stride, from_stride;
    int64_t rows, extent;
    const void *indices;
    cf_dtype index_dtype;
    int count, size; /* At most CF_PICK_BLOCK indices, and the bytes of an element. */
} cf_column_picks;

/* False if an index is out of range. */
typedef bool cf_pick_columns_fn(const cf_column_picks *job);
CF_ISA_DECLARE(cf_pick_columns_fn, cf_pick_columns);

/* Each of `count` bytes as its entry in a table of 256 bytes. */
typedef void cf_look_up_fn(uint8_t *to, const uint8_t *bytes, int64_t count, const uint8_t *table);
CF_ISA_DECLARE(cf_look_up_fn, cf_look_up);

#endif
