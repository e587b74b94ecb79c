/* Copies one plane. The common layouts are spelled with constant strides, and every function is
 * inlined for a constant element size, so that the compiler turns them into shuffles. */
#include "exec/copy.h"
#include "exec/transpose.h"

#include <stdlib.h>
#include <string.h>

SPECIALISED void copy_elements(char *restrict to, int64_t to_down, int64_t to_across,
                               const char *restrict from, int64_t from_down, int64_t from_across,
                               int64_t rows, int64_t cols, int size) {
    for (int64_t row = 0; row < rows; row++)
        for (int64_t col = 0; col < cols; col++)
            memcpy(to + (row * to_down + col * to_across) * size,
                   from + (row * from_down + col * from_across) * size, (size_t)size);
}

/* Rows of 2 to 4 elements that lie end to end on one side, and run down the other. */
SPECIALISED bool copy_narrow(cf_plane to, cf_plane from, int64_t rows, int64_t cols, int size) {
    bool to_packed = to.down == cols && to.across == 1;
    if (to_packed && from.down == 1 && from.across == 0)
        copy_elements(to.data, cols, 1, from.data, 1, 0, rows, cols, size);
    else if (to_packed && from.down == 1)
        copy_elements(to.data, cols, 1, from.data, 1, from.across, rows, cols, size);
    else if (from.down == cols && from.across == 1 && to.down == 1)
        copy_elements(to.data, 1, to.across, from.data, cols, 1, rows, cols, size);
    else
        return false;
    return true;
}

SPECIALISED bool copy_if_narrow(cf_plane to, cf_plane from, int64_t rows, int64_t cols, int size) {
    return (cols == 2 && copy_narrow(to, from, rows, 2, size)) ||
           (cols == 3 && copy_narrow(to, from, rows, 3, size)) ||
           (cols == 4 && copy_narrow(to, from, rows, 4, size));
}

/* Interleaving the two halves of the rows log2(n) times transposes an n x n square. */
SPECIALISED void transpose_square(char *to, int64_t to_down, const char *from, int64_t from_across,
                                  int size) {
    const int n = 16 / size;
    vec_128 lines[16], next[16];
#pragma GCC unroll 16
    for (int i = 0; i < n; i++)
        memcpy(&lines[i], from + i * from_across * size, sizeof *lines);
#pragma GCC unroll 4
    for (int round = 1; round < n; round *= 2) {
#pragma GCC unroll 16
        for (int i = 0; i < n; i++)
            next[i] = zip_128(lines[i / 2], lines[i / 2 + n / 2], size, i % 2);
#pragma GCC unroll 16
        for (int i = 0; i < n; i++)
            lines[i] = next[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < n; i++)
        memcpy(to + i * to_down * size, &lines[i], sizeof *lines);
}

/* The side whose lines are further apart is finished a few lines at a time, since lines a large
 * power of two apart evict each other. A last square overlaps its neighbour. */
SPECIALISED void transpose(cf_plane to, cf_plane from, int64_t rows, int64_t cols, int size) {
    const bool by_lanes = size == 4 && cf_min64(rows, cols) >= LANES;
    const int n = by_lanes ? LANES : 16 / size;
    bool by_source = llabs(from.across) > llabs(to.down);
    int64_t outer = by_source ? cols : rows, inner = by_source ? rows : cols;
    for (int64_t i = 0; i < outer; i += n) {
        for (int64_t j = 0; j < inner; j += n) {
            int64_t row = cf_min64(by_source ? j : i, rows - n);
            int64_t col = cf_min64(by_source ? i : j, cols - n);
            char *target = to.data + (row * to.down + col) * size;
            const char *source = from.data + (row + col * from.across) * size;
            if (by_lanes)
                transpose_lanes(target, to.down * size, source, from.across * size, CF_F32, 0);
            else
                transpose_square(target, to.down, source, from.across, size);
        }
    }
}

/* Fills `total` bytes with copies of the first `bytes`. */
static void repeat(char *data, int64_t bytes, int64_t total) {
    for (; bytes < total; bytes *= 2)
        memcpy(data + bytes, data, (size_t)cf_min64(bytes, total - bytes));
}

/* A last piece overlaps its neighbour. */
SPECIALISED void copy_in_pieces(int piece, char *to, int64_t to_down, const char *from,
                                int64_t from_down, int64_t rows, int64_t bytes) {
    for (; rows > 0; rows--, to += to_down, from += from_down) {
        /* Pieces under 16 bytes are never more than two, and a loop would cost more than they do.
         */
        if (piece < 16) memcpy(to, from, (size_t)piece);
        for (int64_t at = 0; piece >= 16 && at < bytes - piece; at += piece)
            memcpy(to + at, from + at, (size_t)piece);
        memcpy(to + bytes - piece, from + bytes - piece, (size_t)piece);
    }
}

/* Runs of 2 bytes or more. A call would cost more than a short one does. */
static void copy_runs(char *to, int64_t to_down, const char *from, int64_t from_down, int64_t rows,
                      int64_t bytes) {
    if (bytes < 4)
        copy_in_pieces(2, to, to_down, from, from_down, rows, bytes);
    else if (bytes < 8)
        copy_in_pieces(4, to, to_down, from, from_down, rows, bytes);
    else if (bytes < 16)
        copy_in_pieces(8, to, to_down, from, from_down, rows, bytes);
    else if (bytes < VECTOR_BYTES)
        copy_in_pieces(16, to, to_down, from, from_down, rows, bytes);
    else if (bytes <= 16 * VECTOR_BYTES)
        copy_in_pieces(VECTOR_BYTES, to, to_down, from, from_down, rows, bytes);
    else
        for (int64_t row = 0; row < rows; row++)
            memcpy(to + row * to_down, from + row * from_down, (size_t)bytes);
}

/* Every other element of 32 bits, for rows of a vector or more. A last vector overlaps its
 * neighbour, and stops short of the element after the last, which need not exist. */
static void copy_every_other(cf_plane to, cf_plane from, int64_t rows, int64_t cols) {
    const int64_t last = 4 * (cols - LANES);
    for (; rows > 0; rows--, to.data += 4 * to.down, from.data += 4 * from.down) {
        for (int64_t at = 0; at < last; at += VECTOR_BYTES)
            store(to.data + at, every_other(load(from.data + 2 * at),
                                            load(from.data + 2 * at + VECTOR_BYTES), 0));
        const char *end = from.data + 2 * last;
        store(to.data + last, every_other(load(end), load_first(end + VECTOR_BYTES, LANES - 1), 0));
    }
}

/* The same for elements that lie a few apart. Each vector that they span gives its share. */
static void copy_spaced(cf_plane to, cf_plane from, int64_t rows, int64_t cols) {
    const int32_t step = (int32_t)from.across;
    vec_i32 places;
    for (int32_t lane = 0; lane < LANES; lane++)
        places[lane] = lane * step;
    const vec_i32 lanes = places % LANES, sources = places / LANES;
    for (; rows > 0; rows--, to.data += 4 * to.down, from.data += 4 * from.down) {
        for (int64_t col = 0; col < cols; col += LANES) {
            const int64_t at = cf_min64(col, cols - LANES);
            const char *start = from.data + 4 * at * step;
            vec picked =
                permute(load_first(start + (step - 1) * VECTOR_BYTES, LANES + 1 - step), lanes);
            for (int32_t i = 0; i < step - 1; i++)
                picked = (vec)choose(sources == i,
                                     (vec_u32)permute(load(start + i * VECTOR_BYTES), lanes),
                                     (vec_u32)picked);
            store(to.data + 4 * at, picked);
        }
    }
}

static cf_plane turned(cf_plane plane) { return (cf_plane){plane.data, plane.across, plane.down}; }

/* The inner loop takes the axis whose elements are nearer, unless that is short. */
static bool is_better_turned(cf_plane to, cf_plane from, int64_t rows, int64_t cols) {
    if (cf_min64(rows, cols) < 8) return rows > cols;
    return cf_max64(llabs(to.down), llabs(from.down)) <
           cf_max64(llabs(to.across), llabs(from.across));
}

SPECIALISED void copy_sized(cf_plane to, cf_plane from, int64_t rows, int64_t cols, int size) {
    if (copy_if_narrow(to, from, rows, cols, size)) return;
    if (from.down == 0 && to.down == cols && to.across == 1 && rows > cols) {
        copy_elements(to.data, 0, 1, from.data, 0, from.across, 1, cols, size);
        repeat(to.data, cols * size, rows * cols * size);
    } else if (to.across == 1 && from.across == 1 && cols > 1) {
        copy_runs(to.data, to.down * size, from.data, from.down * size, rows, cols * size);
    } else if (to.across == 1 && from.across > 2 && from.across <= LANES / 2 && size == 4 &&
               cols >= LANES) {
        copy_spaced(to, from, rows, cols);
    } else if (to.across == 1 && from.down == 1 && from.across != 0 &&
               cf_min64(rows, cols) * size >= 16) {
        transpose(to, from, rows, cols, size);
    } else if (to.across == 1 && from.across == 2 && size == 4 && cols >= LANES) {
        copy_every_other(to, from, rows, cols);
    } else if (to.across == 1 && from.across == 2 && cols >= 8) {
        copy_elements(to.data, to.down, 1, from.data, from.down, 2, rows, cols, size);
    } else if (to.across == 1 && from.across == -1 && cols >= 8) {
        copy_elements(to.data, to.down, 1, from.data, from.down, -1, rows, cols, size);
    } else if (to.across == 1 && from.across == 0 && cols >= 8) {
        copy_elements(to.data, to.down, 1, from.data, from.down, 0, rows, cols, size);
    } else {
        if (is_better_turned(to, from, rows, cols)) {
            to = turned(to), from = turned(from);
            int64_t inner = rows;
            rows = cols, cols = inner;
        }
        copy_elements(to.data, to.down, to.across, from.data, from.down, from.across, rows, cols,
                      size);
    }
}

void CF_ISA_NAME(cf_plane_copy)(char *target, char *source, int64_t to_down, int64_t to_across,
                                int64_t from_down, int64_t from_across, int64_t rows, int64_t cols,
                                int size) {
    cf_plane to = {target, to_down, to_across}, from = {source, from_down, from_across};
    /* The cases above expect a narrow axis to be the columns, and else the target's lines to be. */
    bool narrow_rows =
        rows <= 4 && cols > 4 &&
        ((from.down == 1 && from.across == rows) || (to.down == 1 && to.across == rows));
    if (rows > 1 && (narrow_rows || (to.down == 1 && to.across != 1 && cols > 4))) {
        to = turned(to), from = turned(from);
        int64_t other = rows;
        rows = cols, cols = other;
    }
    switch (size) {
    case 1: copy_sized(to, from, rows, cols, 1); break;
    case 2: copy_sized(to, from, rows, cols, 2); break;
    case 4: copy_sized(to, from, rows, cols, 4); break;
    default: copy_sized(to, from, rows, cols, 8); break;
    }
}
