#include "exec/matmul/blocks/layout.h"

#include <string.h>

enum { LARGEST_BLOCK = 256 };

static int field_bytes(const cf_block_format *format, int at) {
    int halves = cf_has_offset(format) ? 2 : 1;
    return at >= format->scale_at && at < format->scale_at + 2 * halves ? 2 : 4;
}

/* Q5_0 and Q5_1 have their fifth bits in one word, in order. A panel deals them out to its bytes in
 * turn, so that one shift finds those of four codes. */
static bool is_dealt(const cf_block_format *format, int at) {
    return format->high.run == 1 && at == format->high.at;
}

/* Bit 4i + j goes to bit 8j + i, or comes back. Each step swaps two digits of a bit's position. */
static void deal_bits(char *field, bool back) {
    static const uint32_t masks[] = {0x22222222, 0x0a0a0a0a, 0x00cc00cc, 0x0000f0f0};
    static const int distances[] = {1, 3, 6, 12};
    uint32_t word;
    memcpy(&word, field, sizeof word);
    for (int i = 0; i < 4; i++) {
        int step = back ? 3 - i : i;
        uint32_t differ = (word ^ word >> distances[step]) & masks[step];
        word ^= differ | differ << distances[step];
    }
    memcpy(field, &word, sizeof word);
}

static inline void gather_fields(char *to, const char *from, int64_t stride, int64_t count,
                                 size_t size) {
#pragma GCC unroll 8
    for (int64_t j = 0; j < count; j++)
        memcpy(to + j * size, from + j * stride, size);
}

void cf_interleave_blocks(const cf_block_format *format, const cf_matmul_operand *operand,
                          cf_patch patch, char *to) {
    const int64_t width = operand->width, stride = operand->depth;
    const char *from = (const char *)operand->matrix.data + patch.outer * stride + patch.k;
    if (patch.count < width) memset(to, 0, (size_t)(patch.depth * width));
    for (const char *end = from + patch.depth; from < end; from += format->bytes) {
        for (int at = 0, size; at < format->bytes; at += size, to += size * width) {
            if ((size = field_bytes(format, at)) == 2)
                gather_fields(to, from + at, stride, patch.count, 2);
            else
                gather_fields(to, from + at, stride, patch.count, 4);
            for (int64_t j = 0; is_dealt(format, at) && j < patch.count; j++)
                deal_bits(to + 4 * j, false);
        }
    }
}

void cf_extract_blocks(const cf_block_format *format, const char *panel, int width, int64_t column,
                       int64_t first, int64_t count, char *to) {
    char block[LARGEST_BLOCK];
    for (int64_t some; count > 0; first += some, count -= some, to += some) {
        const int64_t skip = first % format->bytes;
        for (int at = 0, size; at < format->bytes; at += size) {
            size = field_bytes(format, at);
            memcpy(block + at, panel + (first - skip + at) * width + column * size, (size_t)size);
            if (is_dealt(format, at)) deal_bits(block + at, true);
        }
        some = cf_min64(count, format->bytes - skip);
        memcpy(to, block + skip, (size_t)some);
    }
}
