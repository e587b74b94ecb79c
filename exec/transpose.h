/* For the files that are built for each instruction set. */
#ifndef CF_EXEC_TRANSPOSE_H
#define CF_EXEC_TRANSPOSE_H

#include "exec/vector.h"

/* Transposes LANES x LANES elements: within each 4 x 4 square, and then the squares. It loads as
 * load_as does, and prefetches `ahead` bytes past each line. */
SPECIALISED void transpose_lanes(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                                 cf_dtype dtype, int64_t ahead) {
    enum { GROUPS = LANES / 4 };
    vec v[4][GROUPS];
    UNROLLED for (int g = 0; g < GROUPS; g++) {
        vec in[4];
        UNROLLED for (int i = 0; i < 4; i++) {
            const char *line = from + (4 * g + i) * from_stride;
            in[i] = load_as(dtype, line);
            if (ahead) prefetch((uintptr_t)line + ahead);
        }
        UNROLLED for (int i = 0; i < 4; i++) {
            v[i][g] = zip(zip(in[0], in[2], i / 2), zip(in[1], in[3], i / 2), i % 2);
        }
    }
    UNROLLED for (int i = 0; i < 4; i++) {
        UNROLLED for (int round = 0; round < GROUPS / 2; round++) {
            vec dealt[GROUPS];
            UNROLLED for (int g = 0; g < GROUPS; g++) {
                int pair = 2 * g % GROUPS;
                dealt[g] = every_other_128(v[i][pair], v[i][(pair + 1) % GROUPS], 2 * g >= GROUPS);
            }
            UNROLLED for (int g = 0; g < GROUPS; g++) v[i][g] = dealt[g];
        }
        UNROLLED for (int g = 0; g < GROUPS; g++) store(to + (4 * g + i) * to_stride, v[i][g]);
    }
}

#endif
