/* The vectorised steps of indexing. */
#include "exec/library/picks.h"
#include "exec/vector.h"

/* Some indices, `step` apart, along one axis of a table. */
typedef struct {
    const void *indices;
    int64_t first, step, count;
    int64_t extent, stride;
    bool adds; /* To the offsets that are there. */
} coordinates;

/* It has no branch, and wraps on a bad index, so that it vectorises. */
SPECIALISED bool resolve_as(cf_dtype dtype, coordinates c, int64_t *restrict offsets) {
    uint64_t outside = 0;
    for (int64_t i = 0; i < c.count; i++) {
        const uint64_t position = cf_resolve(cf_index_at(c.indices, c.first + i * c.step, dtype),
                                             c.extent, dtype == CF_I32 || dtype == CF_I64);
        outside |= position >= (uint64_t)c.extent;
        offsets[i] = (int64_t)((c.adds ? (uint64_t)offsets[i] : 0) + position * (uint64_t)c.stride);
    }
    return !outside;
}

SPECIALISED bool resolve(cf_dtype dtype, coordinates c, int64_t *offsets) {
    switch (dtype) {
    case CF_I32: return resolve_as(CF_I32, c, offsets);
    case CF_U32: return resolve_as(CF_U32, c, offsets);
    case CF_I64: return resolve_as(CF_I64, c, offsets);
    default: return resolve_as(CF_U64, c, offsets);
    }
}

SPECIALISED bool add_levels(const cf_picks *job, int depth, int64_t first, int64_t count,
                            int64_t *offsets) {
    const cf_array *table = &job->call->in[0], *indices = &job->call->in[1];
    for (int level = 0, axis = job->axis; level < depth; level++, axis++) {
        const coordinates c = {indices->data,         first * depth + level, depth,       count,
                               table->shape.at[axis], job->strides[axis],    .adds = true};
        if (!resolve(indices->dtype, c, offsets)) return false;
    }
    return true;
}

bool CF_ISA_NAME(cf_add_coordinates)(const cf_picks *job, int64_t first, int64_t count,
                                     int64_t *offsets) {
    return job->depth == 1 ? add_levels(job, 1, first, count, offsets)
                           : add_levels(job, job->depth, first, count, offsets);
}

/* Where a vector of indices stays within one vector of its row, as in enlarging an image, it is one
 * load and a permutation. This does the leading ones that do, and counts their columns. */
static int permute_vectors(cf_column_picks job, const int64_t *positions) {
    int done = 0;
    for (; done + LANES <= job.count; done += LANES) {
        const int64_t *at = positions + done;
        const int64_t start = cf_min64(cf_min64(at[0], at[LANES - 1]), job.extent - LANES);
        uint64_t spread = 0;
        vec_i32 lanes;
        for (int i = 0; i < LANES; i++) {
            spread |= (uint64_t)(at[i] - start);
            lanes[i] = (int32_t)(at[i] - start);
        }
        if (spread >= LANES) break;
        for (int64_t row = 0; row < job.rows; row++)
            store(job.to + row * job.to_stride + 4 * done,
                  permute(load(job.from + row * job.from_stride + 4 * start), lanes));
    }
    return done;
}

SPECIALISED void copy_each(size_t size, cf_column_picks job, const int64_t *positions, int first) {
    /* The hardware cannot follow picks, so a row that they mostly cover is fetched ahead. */
    const int64_t bytes = job.extent <= 16 * (job.count - first) ? job.extent * (int64_t)size : 0;
    for (int64_t row = 0; row < job.rows; row++) {
        const char *from = job.from + row * job.from_stride;
        char *to = job.to + row * job.to_stride;
        for (int64_t at = 0; at < bytes; at += 64)
            prefetch((uintptr_t)from + (uintptr_t)(2 * job.from_stride + at));
        _Pragma("GCC unroll 8") for (int i = first; i < job.count; i++) {
            uint64_t element = 0;
            memcpy(&element, from + (size_t)positions[i] * size, size);
            __asm__("" : "+r"(element)); /* Vectors that are built by inserts are slower. */
            memcpy(to + (size_t)i * size, &element, size);
        }
    }
}

bool CF_ISA_NAME(cf_pick_columns)(const cf_column_picks *job) {
    int64_t positions[CF_PICK_BLOCK];
    const coordinates columns = {job->indices, 0, 1, job->count, job->extent, 1, .adds = false};
    if (!resolve(job->index_dtype, columns, positions)) return false;
    const bool permutes = job->size == 4 && job->rows > 1 && job->extent >= LANES;
    const int first = permutes ? permute_vectors(*job, positions) : 0;
    switch (first < job->count ? job->size : 0) {
    case 1: copy_each(1, *job, positions, first); break;
    case 2: copy_each(2, *job, positions, first); break;
    case 4: copy_each(4, *job, positions, first); break;
    case 8: copy_each(8, *job, positions, first); break;
    default: break;
    }
    return true;
}

void CF_ISA_NAME(cf_look_up)(uint8_t *to, const uint8_t *bytes, int64_t count,
                             const uint8_t *table) {
    int64_t i = 0;
#ifdef VECTOR_LOOKS_UP
    vec entries[256 / VECTOR_BYTES];
    memcpy(entries, table, sizeof entries);
    for (; i + VECTOR_BYTES <= count; i += VECTOR_BYTES)
        store((char *)to + i, look_up_bytes(entries, load((const char *)bytes + i)));
#endif
    _Pragma("GCC unroll 8") for (; i < count; i++) to[i] = table[bytes[i]];
}
