/* Cuts a loop into tiles, points the ports at each, and runs the steps. A long row takes several
 * tiles, and short rows are packed several to a tile. */
#include "exec/portable/steps.h"

#include "core/integers.h"

enum { LONGEST_PACKED_ROW = 128, LINE_BYTES = 64 };

typedef uint64_t chunk __attribute__((vector_size(VECTOR_BYTES))) LOOSE;

typedef struct {
    const cf_tile_program *program;
    const cf_loop_call *call;
    bool overlaps;    /* Something that is stored is also loaded. */
    int64_t row, col; /* Where the tile starts. */
    cf_lane_tile tile;
} sweep;

#define FOR_PORTS(port, program, kind)                                                             \
    for (const cf_tile_port *port = (program)->ports[kind],                                        \
                            *port##_end = port + (program)->port_counts[kind];                     \
         port < port##_end; port++)

static inline char *home_of(const sweep *s, const cf_tile_port *port) {
    return (char *)s->call->scratch + s->program->homes[port->slot].offset;
}

static inline int64_t stride_of(const sweep *s, const cf_tile_port *port) {
    return s->call->args[port->arg].row_stride;
}

static inline char *element(const sweep *s, const cf_tile_port *port, int64_t row, int64_t col) {
    return s->call->args[port->arg].data + row * stride_of(s, port) + col * port->size;
}

/* May write up to a vector past the last lane. */
static inline void repeat(char *to, const char *from, int size, int lanes) {
    uint64_t pattern = size == 4   ? *(u32 *)from * UINT64_C(0x100000001)
                       : size == 8 ? *(u64 *)from
                       : size == 2 ? *(u16 *)from * 0x1000100010001u
                                   : *(u8 *)from * 0x101010101010101u;
    for (int at = 0; at < lanes * size; at += VECTOR_BYTES)
        *(chunk *)(to + at) = (chunk){0} + pattern;
}

/* Stale lanes past the end could be subnormal, which makes arithmetic a hundred times slower. */
static inline void clear_last_block(const sweep *s, const cf_tile_port *port) {
    char *block = home_of(s, port) + (s->tile.blocks - 1) * BLOCK * port->size;
    repeat(block, (const char *)&(uint64_t){0}, port->size, BLOCK);
}

static inline void run_steps(const cf_tile_program *program, cf_access access, cf_lane_tile *tile) {
    const cf_tile_step *step = program->steps[access], *end = step + program->step_counts[access];
    for (; step < end; step++)
        step->run(step, tile);
}

/* Computes, in one block each, the values that stay the same along a row or over the whole loop. */
static inline void run_uniform(sweep *s, cf_access access) {
    FOR_PORTS (port, s->program, access)
        repeat(home_of(s, port), element(s, port, s->row, 0), port->size, BLOCK);
    cf_lane_tile block = {.slots = s->tile.slots, .blocks = 1, .rows = 1, .cols = BLOCK};
    run_steps(s->program, access, &block);
    s->tile.fault |= block.fault;
}

static inline bool fills_blocks(const cf_lane_tile *tile) {
    return tile->rows * tile->cols == tile->blocks * BLOCK;
}

static inline bool lies_as_tile(const sweep *s, const cf_tile_port *port) {
    return fills_blocks(&s->tile) &&
           (s->tile.rows == 1 || stride_of(s, port) == s->tile.cols * port->size);
}

static void copy_rows(char *to, int64_t to_stride, const char *from, int64_t from_stride, int rows,
                      int bytes) {
    if (to_stride == from_stride && to_stride == bytes) {
        bytes *= rows;
        rows = 1;
    }
    for (int row = 0; row < rows; row++)
        memcpy(to + row * to_stride, from + row * from_stride, bytes);
}

static inline void bind_load(const sweep *s, const cf_tile_port *port, bool packed) {
    char *data = element(s, port, s->row, s->col);
    if (lies_as_tile(s, port)) {
        s->tile.slots[port->slot].data = data;
        return;
    }
    char *home = s->tile.slots[port->slot].data = home_of(s, port);
    /* A broadcast row is still there from the first tile, which is the largest. */
    if (packed && s->row > 0 && stride_of(s, port) == 0) return;
    if (!fills_blocks(&s->tile)) clear_last_block(s, port);
    int bytes = s->tile.cols * port->size;
    copy_rows(home, bytes, data, stride_of(s, port), s->tile.rows, bytes);
}

static inline bool stores_in_place(const sweep *s, const cf_tile_port *port) {
    return lies_as_tile(s, port) && (!s->overlaps || port->written_last);
}

static inline void bind_reductions(const sweep *s) {
    FOR_PORTS (port, s->program, CF_PORT_REDUCE)
        s->tile.slots[port->slot] = (cf_slot){element(s, port, s->row, 0), stride_of(s, port)};
}

/* A tile whose arguments may have to be copied in or out. */
static void run_tile(sweep *s, bool packed) {
    const cf_tile_program *program = s->program;
    cf_slot *slots = s->tile.slots;
    FOR_PORTS (port, program, CF_ACCESS_VECTOR)
        bind_load(s, port, packed);
    FOR_PORTS (port, program, CF_PORT_STORE)
        slots[port->slot].data =
            stores_in_place(s, port) ? element(s, port, s->row, s->col) : home_of(s, port);
    run_steps(program, CF_ACCESS_VECTOR, &s->tile);
    FOR_PORTS (port, program, CF_PORT_STORE) {
        if (stores_in_place(s, port)) continue;
        int bytes = s->tile.cols * port->size;
        copy_rows(element(s, port, s->row, s->col), stride_of(s, port), home_of(s, port), bytes,
                  s->tile.rows, bytes);
    }
}

static inline void shape_tile(cf_lane_tile *tile, int64_t rows, int64_t cols) {
    tile->rows = (int)rows;
    tile->cols = (int)cols;
    tile->blocks = (int)((uint64_t)(rows * cols + BLOCK - 1) / BLOCK);
}

static inline void prefetch_next_tile(const sweep *s, int kind, int first_lane, int end_lane) {
    int64_t row = s->row + s->tile.ends_row, col = s->tile.ends_row ? 0 : s->col + s->tile.cols;
    FOR_PORTS (port, s->program, kind) {
        if (col == 0 && stride_of(s, port) == 0) continue;
        const char *next = element(s, port, row, col);
        for (int at = first_lane * port->size; at < end_lane * port->size; at += LINE_BYTES)
            __builtin_prefetch(next + at);
    }
}

/* Before each step, asks for a share of the next tile's lines. All at once, they would hold up the
 * steps until most had arrived. */
static void run_steps_prefetching(sweep *s) {
    const cf_tile_step *step = s->program->steps[CF_ACCESS_VECTOR];
    int steps = s->program->step_counts[CF_ACCESS_VECTOR];
    int share = (int)cf_ceil_div(s->tile.blocks, cf_max64(steps, 1)) * BLOCK;
    for (int lane = 0; steps > 0; steps--, step++, lane += share) {
        if (lane < s->tile.cols) {
            int end = LESSER(lane + share, s->tile.cols);
            prefetch_next_tile(s, CF_ACCESS_VECTOR, lane, end);
            prefetch_next_tile(s, CF_PORT_STORE, lane, end);
        }
        step->run(step, &s->tile);
    }
}

static inline void point_at_arguments(const sweep *s, int kind) {
    FOR_PORTS (port, s->program, kind)
        s->tile.slots[port->slot].data = element(s, port, s->row, s->col);
}

static void run_long_rows(sweep *s) {
    const cf_tile_program *program = s->program;
    int64_t cols = s->call->cols;
    for (s->row = 0; s->row < s->call->rows; s->row++) {
        if (program->port_counts[CF_ACCESS_ROW]) run_uniform(s, CF_ACCESS_ROW);
        bind_reductions(s);
        for (s->col = 0; s->col < cols; s->col += s->tile.cols) {
            shape_tile(&s->tile, 1, cf_min64(cols - s->col, program->tile_lanes));
            s->tile.starts_row = s->col == 0;
            s->tile.ends_row = s->col + s->tile.cols == cols;
            if (s->overlaps || !fills_blocks(&s->tile)) {
                run_tile(s, false);
                continue;
            }
            point_at_arguments(s, CF_ACCESS_VECTOR);
            point_at_arguments(s, CF_PORT_STORE);
            if (s->call->streaming)
                run_steps_prefetching(s);
            else
                run_steps(program, CF_ACCESS_VECTOR, &s->tile);
        }
    }
}

/* Here a row's values are spread over its lanes, and computed like any others. */
static void run_packed_rows(sweep *s) {
    int cols = (int)s->call->cols, rows = s->program->tile_lanes / cols;
    int fewest_in_whole_blocks = BLOCK / LESSER(cols & -cols, BLOCK);
    if (rows >= fewest_in_whole_blocks) rows &= -fewest_in_whole_blocks;
    s->tile.starts_row = s->tile.ends_row = true;
    for (s->row = 0; s->row < s->call->rows; s->row += rows) {
        shape_tile(&s->tile, cf_min64(s->call->rows - s->row, rows), cols);
        FOR_PORTS (port, s->program, CF_ACCESS_ROW) {
            clear_last_block(s, port);
            for (int row = 0; row < s->tile.rows; row++)
                repeat(home_of(s, port) + row * cols * port->size,
                       element(s, port, s->row + row, 0), port->size, cols);
        }
        run_steps(s->program, CF_ACCESS_ROW, &s->tile);
        bind_reductions(s);
        run_tile(s, true);
    }
}

typedef struct {
    uintptr_t start, end;
} span;

static inline span span_of(const sweep *s, const cf_tile_port *port, int64_t cols) {
    uintptr_t first = (uintptr_t)element(s, port, 0, 0);
    uintptr_t last = (uintptr_t)element(s, port, s->call->rows - 1, 0);
    return (span){LESSER(first, last), GREATER(first, last) + cols * port->size};
}

static bool is_loaded(const sweep *s, span stored) {
    for (int kind = CF_ACCESS_VECTOR; kind <= CF_ACCESS_ROW; kind++) {
        FOR_PORTS (port, s->program, kind) {
            span loaded = span_of(s, port, kind == CF_ACCESS_VECTOR ? s->call->cols : 1);
            if (loaded.start < stored.end && stored.start < loaded.end) return true;
        }
    }
    return false;
}

static bool stores_overlap_loads(const sweep *s) {
    for (int kind = CF_PORT_STORE; kind <= CF_PORT_REDUCE; kind++) {
        FOR_PORTS (port, s->program, kind)
            if (is_loaded(s, span_of(s, port, kind == CF_PORT_STORE ? s->call->cols : 1)))
                return true;
    }
    return false;
}

static bool run(const cf_code *code, const cf_loop_call *call) {
    const cf_tile_program *program = (const cf_tile_program *)code;
    sweep s = {.program = program, .call = call, .tile.slots = call->scratch};
    s.overlaps = stores_overlap_loads(&s);
    bool packed = !s.overlaps && call->rows > 1 &&
                  call->cols <= LESSER(LONGEST_PACKED_ROW, program->tile_lanes / 2);
    int last_tiled = packed ? CF_ACCESS_ROW : CF_ACCESS_VECTOR;
    for (int i = 0; i < program->slot_count; i++) {
        cf_slot_home home = program->homes[i];
        char *base = home.constant ? program->constants : call->scratch;
        s.tile.slots[i] = (cf_slot){base + home.offset, -(home.access <= last_tiled)};
    }
    run_uniform(&s, CF_ACCESS_SCALAR);
    if (packed)
        run_packed_rows(&s);
    else
        run_long_rows(&s);
    return s.tile.fault;
}

const cf_tile_driver CF_ISA_NAME(cf_portable_driver) = {BLOCK, run};
