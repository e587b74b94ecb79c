/* Every microkernel: a function, and a row that says what it takes. */
#include "exec/matmul/tile.h"

// clang-format off
enum { WHOLE, NARROWS };

TILES(tiles_f32, multiply_add_f32, CF_F32, CF_F32, CF_LAYOUT_PANEL, NARROWS)
TILES(tiles_f64, multiply_add_f64, CF_F64, CF_F64, CF_LAYOUT_PANEL, WHOLE)
TILES(tiles_i32, multiply_add_i32, CF_I32, CF_I32, CF_LAYOUT_PANEL, WHOLE)
TILES(tiles_i64, multiply_add_i64, CF_I64, CF_I64, CF_LAYOUT_PANEL, WHOLE)

#ifdef VECTOR_MASKS
TILES(ragged_f32, multiply_add_f32, CF_F32, CF_F32, CF_LAYOUT_RAGGED, NARROWS)
#endif

TILES(stream_f32,  multiply_add_f32, CF_F32, CF_F32,  CF_LAYOUT_STORED, WHOLE)
TILES(stream_f16,  multiply_add_f32, CF_F32, CF_F16,  CF_LAYOUT_STORED, WHOLE)
TILES(stream_bf16, multiply_add_f32, CF_F32, CF_BF16, CF_LAYOUT_STORED, WHOLE)

#ifdef DOT_FEATURE
TILES(tiles_dot,      dot_bytes,          DOT_LEFT, CF_I8, CF_LAYOUT_VNNI, NARROWS)
#endif
TILES(tiles_emulated, dot_bytes_emulated, DOT_LEFT, CF_I8, CF_LAYOUT_VNNI, WHOLE)
TILES(tiles_i16,      dot_pairs,          CF_I16,   CF_I8, CF_LAYOUT_VNNI, NARROWS)

#ifdef BF16_FEATURE
TILES(tiles_bf16,  dot_bf16,          CF_BF16, CF_BF16, CF_LAYOUT_PAIRS, WHOLE)
#endif
TILES(tiles_pairs, dot_bf16_emulated, CF_BF16, CF_BF16, CF_LAYOUT_PAIRS, WHOLE)

TILES(planes_f32,   multiply_add_f32, CF_F32, CF_F32, CF_LAYOUT_PLANES,   NARROWS)
TILES(channels_f32, multiply_add_f32, CF_F32, CF_F32, CF_LAYOUT_CHANNELS, NARROWS)
#ifdef DOT_FEATURE
TILES(channels_dot, dot_pairs_fused,  CF_U8,  CF_I32, CF_LAYOUT_CHANNELS, NARROWS)
#endif
TILES(channels_u8,  dot_pairs,        CF_U8,  CF_I32, CF_LAYOUT_CHANNELS, NARROWS)

/* The first row that fits is taken. Every dtype of sums has a row for panels that needs no feature,
 * and so does the VNNI layout. */
static const cf_microkernel rows[] = {
    /* a, b, sum, layout, needs, narrows, multiply */
    {CF_F32,   CF_F32,  CF_F32, CF_LAYOUT_PANEL,    0,               NARROWS, tiles_f32},
#ifdef DOT_FEATURE
    {DOT_LEFT, CF_I8,   CF_I32, CF_LAYOUT_VNNI,     DOT_FEATURE,     NARROWS, tiles_dot},
#endif
    {DOT_LEFT, CF_I8,   CF_I32, CF_LAYOUT_VNNI,     CF_CPU_EMULATED, WHOLE,   tiles_emulated},
    {CF_I16,   CF_I8,   CF_I32, CF_LAYOUT_VNNI,     0,               NARROWS, tiles_i16},
#ifdef BF16_FEATURE
    {CF_BF16,  CF_BF16, CF_F32, CF_LAYOUT_PAIRS,    BF16_FEATURE,    WHOLE,   tiles_bf16},
#endif
    {CF_BF16,  CF_BF16, CF_F32, CF_LAYOUT_PAIRS,    CF_CPU_EMULATED, WHOLE,   tiles_pairs},
    {CF_F32,   CF_F32,  CF_F32, CF_LAYOUT_PLANES,   0,               NARROWS, planes_f32},
    {CF_F32,   CF_F32,  CF_F32, CF_LAYOUT_CHANNELS, 0,               NARROWS, channels_f32},
#ifdef DOT_FEATURE
    {CF_U8,    CF_I32,  CF_I32, CF_LAYOUT_CHANNELS, DOT_FEATURE,     NARROWS, channels_dot},
#endif
    {CF_U8,    CF_I32,  CF_I32, CF_LAYOUT_CHANNELS, 0,               NARROWS, channels_u8},
#ifdef VECTOR_MASKS
    {CF_F32,   CF_F32,  CF_F32, CF_LAYOUT_RAGGED,   0,               NARROWS, ragged_f32},
#endif
    {CF_F32,   CF_F32,  CF_F32, CF_LAYOUT_STORED,   0,               WHOLE,   stream_f32},
    {CF_F32,   CF_F16,  CF_F32, CF_LAYOUT_STORED,   0,               WHOLE,   stream_f16},
    {CF_F32,   CF_BF16, CF_F32, CF_LAYOUT_STORED,   0,               WHOLE,   stream_bf16},
    {CF_F64,   CF_F64,  CF_F64, CF_LAYOUT_PANEL,    0,               WHOLE,   tiles_f64},
    {CF_I32,   CF_I32,  CF_I32, CF_LAYOUT_PANEL,    0,               WHOLE,   tiles_i32},
    {CF_I64,   CF_I64,  CF_I64, CF_LAYOUT_PANEL,    0,               WHOLE,   tiles_i64},
};
// clang-format on

const cf_microkernel_table CF_ISA_NAME(cf_microkernels) = {VECTOR_BYTES, PANEL_BYTES, rows,
                                                           CF_COUNT(rows)};
