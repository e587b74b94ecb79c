#include "exec/library/pool.h"
#include "exec/vector.h"

SPECIALISED vec largest_tap(cf_folding job, const char *first) {
    vec largest = load(first);
    for (int64_t i = 1; i < job.taps; i++)
        largest = maximum(largest, load(first + i * job.tap_step));
    return largest;
}

SPECIALISED vec sum_taps(cf_folding job, const char *first) {
    vec terms[CF_POOL_TAPS] = {load(first)};
    UNROLLED for (int i = 1; i < CF_POOL_TAPS; i++) {
        if (i < job.taps) terms[i] = load(first + i * job.tap_step);
    }
    UNROLLED for (int level = 1; CF_POOL_TAPS >> level; level++) {
        const int half = CF_POOL_TAPS >> level;
        UNROLLED for (int i = 0; i < half; i++) {
            if (i + half < job.taps) terms[i] += terms[i + half];
        }
    }
    return terms[0];
}

SPECIALISED vec fold_taps(cf_folding job, const char *first) {
    return job.largest ? largest_tap(job, first) : sum_taps(job, first);
}

/* A row's last vector overlaps the one before it. */
SPECIALISED void fold_rows(cf_folding job, int64_t taps) {
    job.taps = taps;
    for (; job.rows > 0; job.rows--, job.out += job.out_pitch, job.in += job.in_pitch) {
        for (int64_t next = 0; next < job.cols; next += LANES) {
            const int64_t col = cf_min64(next, job.cols - LANES);
            const char *first = job.in + 4 * col * job.stride;
            vec folded = fold_taps(job, first);
            if (job.stride == 2)
                folded = every_other(folded, fold_taps(job, first + VECTOR_BYTES), 0);
            store(job.out + 4 * col, folded);
        }
    }
}

SPECIALISED void fold_with(cf_folding job, bool largest) {
    job.largest = largest;
    switch (job.taps) {
    case 2: fold_rows(job, 2); break;
    case 3: fold_rows(job, 3); break;
    case 4: fold_rows(job, 4); break;
    case 5: fold_rows(job, 5); break;
    default: fold_rows(job, job.taps);
    }
}

static void fold(const cf_folding *job) {
    if (job->largest)
        fold_with(*job, true);
    else
        fold_with(*job, false);
}

const cf_pool_kernels CF_ISA_NAME(cf_plane_pool) = {fold};
