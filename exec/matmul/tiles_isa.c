/* The register-blocked kernels. Each is a copy of multiply_tile, so they all give the same bits. */
#include "exec/matmul/panel.h"

#ifdef X86
#include <cpuid.h>
#include <stdatomic.h>
#endif

typedef enum { ON_F32, ON_F64, ON_I32, ON_I64, ON_QUADS, ON_QUADS_VNNI } arithmetic;

typedef struct {
    arithmetic on;
    cf_dtype stored; /* Of the panel, as load_as takes it. */
    int rows, vectors;
    bool streams;
} tile_form;

static bool has_vnni(void) {
#ifdef X86
    /* Asking takes tens of microseconds in a virtual machine. */
    static atomic_int known = -1;
    int answer = atomic_load_explicit(&known, memory_order_relaxed);
    if (answer < 0) {
        unsigned eax = 0, ebx, ecx = 0, edx;
        __get_cpuid_count(7, VECTOR_BYTES == 64 ? 0 : 1, &eax, &ebx, &ecx, &edx);
        answer = (int)(VECTOR_BYTES == 64 ? ecx >> 11 & 1 : eax >> 4 & 1);
        atomic_store_explicit(&known, answer, memory_order_relaxed);
    }
    return answer;
#else
    return false;
#endif
}

static bool saturates(void) { return VECTOR_BYTES > 16 && !has_vnni(); }

/* The sum of the products of a's signed bytes and b's unsigned ones, in each lane. */
SPECIALISED vec_u32 dot_quads(vec a, vec b) {
#ifdef X86
    native_int pairs = X86(maddubs_epi16)((native_int)b, (native_int)a);
    return (vec_u32)X86(madd_epi16)(pairs, X86(set1_epi16)(1));
#else
    vec_i32 sum = {0};
    UNROLLED for (int shift = 0; shift < 32; shift += 8) {
        sum += ((vec_i32)((vec_u32)a << shift) >> 24) * (vec_i32)((vec_u32)b << shift >> 24);
    }
    return (vec_u32)sum;
#endif
}

SPECIALISED vec multiply_add(arithmetic on, vec a, vec b, vec sum) {
    switch (on) {
    case ON_F32: return multiply_add_f32(a, b, sum);
    case ON_F64: return multiply_add_f64(a, b, sum);
#ifdef X86
    case ON_QUADS_VNNI: return dot_bytes(b, a, sum);
#endif
    case ON_I32: return (vec)((vec_u32)a * (vec_u32)b + (vec_u32)sum);
    case ON_I64: return (vec)((vec_u64)a * (vec_u64)b + (vec_u64)sum);
    default: return (vec)(dot_quads(a, b) + (vec_u32)sum);
    }
}

typedef vec tile_sums[CF_TILE_ROWS][PANEL_VECTORS];

/* One step of k. */
SPECIALISED void add_line(tile_form form, tile_sums sums, const char *const *a, int64_t offset,
                          const vec *line) {
    UNROLLED for (int i = 0; i < form.rows; i++) {
        bool wide = form.on == ON_F64 || form.on == ON_I64;
        vec element = wide ? splat64(a[i] + offset) : splat32(a[i] + offset);
        UNROLLED for (int j = 0; j < form.vectors; j++) {
            sums[i][j] = multiply_add(form.on, element, line[j], sums[i][j]);
        }
    }
}

SPECIALISED void add_panel(tile_form form, tile_sums sums, const char *const *a,
                           const cf_strip *strip, uintptr_t ahead, int64_t ahead_step) {
    const int width = loaded_bytes(form.stored);
    const int64_t b_stride = form.streams ? strip->b.stride : PANEL_BYTES;
    const int64_t *offset = strip->a_offsets, *end = offset + strip->depth;
    uintptr_t b = (uintptr_t)strip->b.data;
    do {
        vec line[PANEL_VECTORS];
        UNROLLED for (int j = 0; j < form.vectors; j++) {
            line[j] = load_as(form.stored, (const char *)b + j * width);
            if (form.streams && j * width % CF_CACHE_LINE == 0)
                prefetch(b + ahead_step + j * width);
        }
        if (!form.streams) prefetch(ahead += ahead_step);
        add_line(form, sums, a, *offset, line);
        b += b_stride;
    } while (++offset != end);
}

SPECIALISED void add_coded_panel(tile_form form, tile_sums sums, const char *const *a,
                                 const cf_strip *strip, bool has_zeros) {
    enum { BITS = 4, PER_WORD = 32 / BITS };
    cf_coded_panel from = *strip->coded;
    vec_u32 shift = {0};
    for (int64_t k = 0; k < from.depth; k++) {
        vec line[PANEL_VECTORS];
        UNROLLED for (int j = 0; j < PANEL_VECTORS; j++) {
            vec_u32 word = (vec_u32)load(from.words + j * VECTOR_BYTES);
            line[j] = dequantized(BITS, word >> shift, &from, has_zeros, j * VECTOR_BYTES);
        }
        add_line(form, sums, a, strip->a_offsets[k], line);
        shift += BITS;
        if ((k + 1) % PER_WORD) continue;
        shift = (vec_u32){0};
        next_words(&from, PER_WORD, has_zeros);
    }
}

SPECIALISED void multiply_tile(tile_form form, const cf_strip *strip, int64_t row, uintptr_t ahead,
                               int64_t ahead_step) {
    const char *a[CF_TILE_ROWS];
    tile_sums sums;
    const int64_t c_stride = strip->c.stride;
    char *c = strip->c.data + row * c_stride;
    UNROLLED for (int i = 0; i < form.rows; i++) {
        a[i] = strip->a_rows[row + i];
        UNROLLED for (int j = 0; j < form.vectors; j++) sums[i][j] = (vec){0};
    }
    if (strip->resume) {
        UNROLLED for (int i = 0; i < form.rows; i++) {
            UNROLLED for (int j = 0; j < form.vectors; j++) {
                sums[i][j] = load(c + i * c_stride + j * VECTOR_BYTES);
            }
        }
    }

    if (form.stored != CF_U4)
        add_panel(form, sums, a, strip, ahead, ahead_step);
    else if (strip->coded->zeros)
        add_coded_panel(form, sums, a, strip, true);
    else
        add_coded_panel(form, sums, a, strip, false);

    UNROLLED for (int i = 0; i < form.rows; i++) {
        UNROLLED for (int j = 0; j < form.vectors; j++) {
            store(c + i * c_stride + j * VECTOR_BYTES, sums[i][j]);
        }
    }
}

/* `count` tiles of `rows` rows each, which are tiles `first` and on of their strip. */
typedef struct {
    int64_t row, first, count;
    int rows;
} tile_run;

SPECIALISED void multiply_run(tile_form form, int rows, const cf_strip *strip, tile_run run) {
    form.rows = rows;
    if (form.streams) {
        multiply_tile(form, strip, 0, 0, strip->ahead.step);
        return;
    }
    const cf_ahead *ahead = &strip->ahead;
    for (int64_t i = 0; i < run.count; i++) {
        int64_t tile = run.first + i, step = tile < ahead->tiles ? ahead->step : 0;
        uintptr_t start = step ? ahead->start + tile * ahead->tile_step - step : (uintptr_t)strip;
        multiply_tile(form, strip, run.row + i * rows, start, step);
    }
}

SPECIALISED void multiply_rows(tile_form form, const cf_strip *strip, tile_run run) {
    _Static_assert(CF_TILE_ROWS == 6, "each height has a case");
    switch (run.rows) {
    case 1: multiply_run(form, 1, strip, run); break;
    case 2: multiply_run(form, 2, strip, run); break;
    case 3: multiply_run(form, 3, strip, run); break;
    case 4: multiply_run(form, 4, strip, run); break;
    case 5: multiply_run(form, 5, strip, run); break;
    default: multiply_run(form, 6, strip, run); break;
    }
}

/* Each is a function of its own, because one that held them all would be slow to compile. */
#define TILE_KERNEL(name, on, stored, vectors, streams)                                            \
    static __attribute__((noinline)) void name(const cf_strip *strip, tile_run run) {              \
        multiply_rows((tile_form){on, stored, 0, vectors, streams}, strip, run);                   \
    }

TILE_KERNEL(multiply_f32, ON_F32, CF_F32, PANEL_VECTORS, false)
TILE_KERNEL(multiply_f32_1, ON_F32, CF_F32, 1, false)
#if PANEL_VECTORS == 4
TILE_KERNEL(multiply_f32_2, ON_F32, CF_F32, 2, false)
TILE_KERNEL(multiply_f32_3, ON_F32, CF_F32, 3, false)
#endif
TILE_KERNEL(multiply_f64, ON_F64, CF_F64, PANEL_VECTORS, false)
TILE_KERNEL(multiply_i32, ON_I32, CF_I32, PANEL_VECTORS, false)
TILE_KERNEL(multiply_i64, ON_I64, CF_I64, PANEL_VECTORS, false)
TILE_KERNEL(multiply_quads, ON_QUADS, CF_U8, PANEL_VECTORS, false)
TILE_KERNEL(multiply_quads_vnni, ON_QUADS_VNNI, CF_U8, PANEL_VECTORS, false)
TILE_KERNEL(stream_f32, ON_F32, CF_F32, PANEL_VECTORS, true)
TILE_KERNEL(stream_f16, ON_F32, CF_F16, PANEL_VECTORS, true)
TILE_KERNEL(stream_u4, ON_F32, CF_U4, PANEL_VECTORS, true)
TILE_KERNEL(stream_bf16, ON_F32, CF_BF16, PANEL_VECTORS, true)

typedef void (*tile_kernel)(const cf_strip *strip, tile_run run);

static tile_kernel kernel_for(const cf_strip *strip) {
    static const tile_kernel by_vectors[PANEL_VECTORS] = {
        multiply_f32_1,
#if PANEL_VECTORS == 4
        multiply_f32_2,
        multiply_f32_3,
#endif
        multiply_f32,
    };
    switch (strip->b.dtype) {
    case CF_U8: return has_vnni() ? multiply_quads_vnni : multiply_quads;
    case CF_F32: return by_vectors[(strip->cols - 1) / LANES];
    case CF_F64: return multiply_f64;
    case CF_I32: return multiply_i32;
    default: return multiply_i64;
    }
}

/* The tiles differ by one row at most: a last tile of one or two would wait on its own sums. */
static void multiply(const cf_strip *strip) {
    tile_kernel kernel = kernel_for(strip);
    int64_t tiles = (strip->rows + CF_TILE_ROWS - 1) / CF_TILE_ROWS;
    int rows = (int)cf_quotient(strip->rows, tiles);
    int64_t taller = strip->rows - rows * tiles;
    if (taller) kernel(strip, (tile_run){0, 0, taller, rows + 1});
    kernel(strip, (tile_run){taller * (rows + 1), taller, tiles - taller, rows});
}

static void stream(const cf_strip *strip) {
    static const tile_kernel by_dtype[CF_DTYPE_COUNT] = {
        [CF_F32] = stream_f32, [CF_F16] = stream_f16, [CF_BF16] = stream_bf16, [CF_U4] = stream_u4};
    by_dtype[strip->b.dtype](strip, (tile_run){.count = 1, .rows = (int)strip->rows});
}

const cf_tile_kernels CF_ISA_NAME(cf_tiles) = {PANEL_BYTES, multiply, stream, saturates};
