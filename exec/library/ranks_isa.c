/* Sorts short rows, or finds their first few, with a row in each lane. Every key in turn is
 * inserted into a list of the least so far, behind its equals, so the order is stable. */
#include "exec/library/sort.h"
#include "exec/transpose.h"

typedef struct {
    vec_i32 key, position;
} entry;

SPECIALISED entry either(vec_i32 mask, entry yes, entry no) {
    return (entry){(vec_i32)choose(mask, (vec_u32)yes.key, (vec_u32)no.key),
                   (vec_i32)choose(mask, (vec_u32)yes.position, (vec_u32)no.position)};
}

/* The list keeps `k` entries, and has seen `column` keys. */
SPECIALISED void insert(entry *list, int k, vec_i32 key, int column) {
    const entry next = {key, (vec_i32){0} + column};
    int place = column < k ? column : k - 1;
    entry held = column < k ? next : either(key < list[place].key, next, list[place]);
    for (; place > 0; place--) {
        const entry before = list[place - 1];
        const vec_i32 passes = key < before.key;
        list[place] = either(passes, before, held);
        held = either(passes, next, before);
    }
    list[0] = held;
}

static void rank_lanes(const int32_t *keys, int count, int k, entry *list) {
    for (int first = 0; first < count; first += LANES) {
        vec_i32 columns[LANES];
        transpose_lanes((char *)columns, sizeof *columns, (const char *)(keys + first),
                        count * (int64_t)sizeof *keys, CF_F32, 0);
        for (int i = 0; i < LANES && first + i < count; i++)
            insert(list, k, columns[i], first + i);
    }
}

static void rank_rows(const cf_short_rows *job, int64_t rows) {
    const int count = job->count, k = job->k;
    const cf_loose_i32 *values = job->values;
    char *out = job->out;
    /* Idle lanes, and a transpose's last columns, read past the keys. */
    int32_t keys[LANES * CF_SHORT_ROW + LANES];
    memset(keys, 0, (size_t)(LANES * count + LANES) * sizeof *keys);
    entry list[2 * LANES] = {0};
    for (; rows > 0; rows -= LANES) {
        const int lanes = (int)cf_min64(rows, LANES);
        CF_ISA_NAME(cf_sorter).encode(job->order, values, lanes * count, keys, false);
        rank_lanes(keys, count, k, list);
        for (int lane = 0; lane < lanes; lane++, values += count) {
            for (int i = 0; i < k; i++) {
                const int32_t position = list[i].position[lane];
                cf_word_set(out, i, job->indices ? position : values[position], job->indices);
            }
            out += k * (job->indices ? 8 : 4);
        }
    }
}

const cf_ranker CF_ISA_NAME(cf_ranker) = {.fewest_rows = LANES / 2, .most_k = 2 * LANES, rank_rows};
