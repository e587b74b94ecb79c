#include "exec/library/depthwise.h"
#include "exec/vector.h"

SPECIALISED void stage_rows(cf_staging how, int stride, char *to, const char *from, int64_t rows) {
    for (; rows > 0; rows--, to += how.pitch, from += 4 * how.width) {
        for (int64_t x = 0; x < how.width; x += stride * LANES) {
            vec first = load_first(from + 4 * x, how.width - x);
            if (stride == 1) {
                store(to + how.lead[0] + 4 * x, first);
                continue;
            }
            vec second =
                load_first(from + 4 * cf_min64(x + LANES, how.width), how.width - x - LANES);
            store(to + how.lead[0] + 2 * x, every_other(first, second, 0));
            store(to + how.lead[1] + 2 * x, every_other(first, second, 1));
        }
    }
}

static void stage(const cf_staging *how, char *to, const char *from, int64_t rows) {
    if (how->stride == 1)
        stage_rows(*how, 1, to, from, rows);
    else
        stage_rows(*how, 2, to, from, rows);
}

/* One vector of each of a few rows. Past the band's last row, it computes that one again. */
SPECIALISED void convolve_vectors(const cf_band *band, int64_t row, int64_t col) {
    int64_t rows[CF_DEPTHWISE_ROWS];
    const char *in[CF_DEPTHWISE_ROWS];
    vec sums[CF_DEPTHWISE_ROWS];
    UNROLLED for (int i = 0; i < CF_DEPTHWISE_ROWS; i++) {
        rows[i] = cf_min64(row + i, band->rows - 1);
        in[i] = band->staged + rows[i] * band->down + 4 * col;
        sums[i] = (vec){0};
    }
    for (int64_t tap = 0; tap < band->taps; tap++) {
        vec weight = splat32(band->weights + 4 * tap);
        UNROLLED for (int i = 0; i < CF_DEPTHWISE_ROWS; i++) {
            sums[i] = multiply_add_f32(load(in[i] + band->offsets[tap]), weight, sums[i]);
        }
    }
    UNROLLED for (int i = 0; i < CF_DEPTHWISE_ROWS; i++) {
        store_first(band->out + 4 * (rows[i] * band->cols + col), sums[i] + band->bias,
                    band->cols - col);
    }
}

/* Two vectors of each of a few rows. Each load serves all the rows whose windows it lies in. */
SPECIALISED void convolve_sharing(const cf_band *band, int height, int64_t row, int64_t col) {
    const int64_t width = band->taps / height;
    const char *in = band->staged + row * band->down + 4 * col;
    vec sums[CF_DEPTHWISE_ROWS][2] = {0};
    UNROLLED for (int y = 0; y < CF_DEPTHWISE_ROWS + height - 1; y++, in += band->down) {
        for (int64_t x = 0; x < width; x++) {
            const vec left = load(in + band->offsets[x]);
            const vec right = load(in + band->offsets[x] + VECTOR_BYTES);
            UNROLLED for (int i = 0; i < CF_DEPTHWISE_ROWS; i++) {
                if (y < i || y - i >= height) continue;
                const vec weight = splat32(band->weights + 4 * ((y - i) * width + x));
                sums[i][0] = multiply_add_f32(left, weight, sums[i][0]);
                sums[i][1] = multiply_add_f32(right, weight, sums[i][1]);
            }
        }
    }
    UNROLLED for (int i = 0; i < CF_DEPTHWISE_ROWS; i++) {
        char *to = band->out + 4 * ((row + i) * band->cols + col);
        store(to, sums[i][0] + band->bias);
        store_first(to + VECTOR_BYTES, sums[i][1] + band->bias, band->cols - col - LANES);
    }
}

SPECIALISED void convolve_rows(const cf_band *band, int height) {
    for (int64_t row = 0; row < band->rows; row += CF_DEPTHWISE_ROWS) {
        int64_t col = 0;
        for (; height && band->rows >= CF_DEPTHWISE_ROWS && col + LANES < band->cols;
             col += 2 * LANES)
            convolve_sharing(band, height, cf_min64(row, band->rows - CF_DEPTHWISE_ROWS), col);
        for (; col < band->cols; col += LANES)
            convolve_vectors(band, row, col);
    }
}

static void convolve(const cf_band *shared) {
    const cf_band band = *shared; /* A copy, which no store can be thought to change. */
    switch (band.shared_height) {
    case 3: convolve_rows(&band, 3); break;
    case 5: convolve_rows(&band, 5); break;
    case 7: convolve_rows(&band, 7); break;
    default: convolve_rows(&band, 0);
    }
}

const cf_depthwise_kernels CF_ISA_NAME(cf_depthwise) = {stage, convolve};
