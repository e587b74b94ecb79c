/* Every microkernel: a function, and a row that says what it takes. */
#include "exec/matmul/tile.h"

// clang-format off
enum { ALL = PANEL_VECTORS };

TILES(tiles_f32,   multiply_add_f32, CF_F32, CF_F32, CF_LAYOUT_PANEL, ALL)
TILES(tiles_f32_1, multiply_add_f32, CF_F32, CF_F32, CF_LAYOUT_PANEL, 1)
#if PANEL_VECTORS == 4
TILES(tiles_f32_2, multiply_add_f32, CF_F32, CF_F32, CF_LAYOUT_PANEL, 2)
TILES(tiles_f32_3, multiply_add_f32, CF_F32, CF_F32, CF_LAYOUT_PANEL, 3)
#endif
TILES(tiles_f64,   multiply_add_f64, CF_F64, CF_F64, CF_LAYOUT_PANEL, ALL)
TILES(tiles_i32,   multiply_add_i32, CF_I32, CF_I32, CF_LAYOUT_PANEL, ALL)
TILES(tiles_i64,   multiply_add_i64, CF_I64, CF_I64, CF_LAYOUT_PANEL, ALL)

TILES(stream_f32,  multiply_add_f32, CF_F32, CF_F32,  CF_LAYOUT_STORED, ALL)
TILES(stream_f16,  multiply_add_f32, CF_F32, CF_F16,  CF_LAYOUT_STORED, ALL)
TILES(stream_bf16, multiply_add_f32, CF_F32, CF_BF16, CF_LAYOUT_STORED, ALL)
TILES(stream_u4,   multiply_add_f32, CF_F32, CF_U4,   CF_LAYOUT_BLOCKS, ALL)

#ifdef DOT_FEATURE
TILES(tiles_dot,      dot_bytes,          DOT_LEFT, CF_I8, CF_LAYOUT_VNNI, ALL)
#endif
TILES(tiles_emulated, dot_bytes_emulated, DOT_LEFT, CF_I8, CF_LAYOUT_VNNI, ALL)
TILES(tiles_i16,      dot_pairs,          CF_I16,   CF_I8, CF_LAYOUT_VNNI, ALL)

/* The first row that fits is taken. Every dtype of sums has a row for whole panels that needs no
 * feature, and so does the VNNI layout. */
static const cf_microkernel rows[] = {
    /* a, b, sum, layout, needs, vectors, tiles */
    {CF_F32, CF_F32,  CF_F32, CF_LAYOUT_PANEL,  0, 1,   tiles_f32_1},
#if PANEL_VECTORS == 4
    {CF_F32, CF_F32,  CF_F32, CF_LAYOUT_PANEL,  0, 2,   tiles_f32_2},
    {CF_F32, CF_F32,  CF_F32, CF_LAYOUT_PANEL,  0, 3,   tiles_f32_3},
#endif
    {CF_F32, CF_F32,  CF_F32, CF_LAYOUT_PANEL,  0, ALL, tiles_f32},
    {CF_F64, CF_F64,  CF_F64, CF_LAYOUT_PANEL,  0, ALL, tiles_f64},
    {CF_I32, CF_I32,  CF_I32, CF_LAYOUT_PANEL,  0, ALL, tiles_i32},
    {CF_I64, CF_I64,  CF_I64, CF_LAYOUT_PANEL,  0, ALL, tiles_i64},
    {CF_F32, CF_F32,  CF_F32, CF_LAYOUT_STORED, 0, ALL, stream_f32},
    {CF_F32, CF_F16,  CF_F32, CF_LAYOUT_STORED, 0, ALL, stream_f16},
    {CF_F32, CF_BF16, CF_F32, CF_LAYOUT_STORED, 0, ALL, stream_bf16},
    {CF_F32, CF_U4,   CF_F32, CF_LAYOUT_BLOCKS, 0, ALL, stream_u4},
#ifdef DOT_FEATURE
    {DOT_LEFT, CF_I8, CF_I32, CF_LAYOUT_VNNI, DOT_FEATURE,     ALL, tiles_dot},
#endif
    {DOT_LEFT, CF_I8, CF_I32, CF_LAYOUT_VNNI, CF_CPU_EMULATED, ALL, tiles_emulated},
    {CF_I16,   CF_I8, CF_I32, CF_LAYOUT_VNNI, 0,               ALL, tiles_i16},
};
// clang-format on

const cf_microkernel_table CF_ISA_NAME(cf_microkernels) = {VECTOR_BYTES, PANEL_BYTES, rows,
                                                           CF_COUNT(rows)};
