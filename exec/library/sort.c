/* SORT: values, indices and top-k. Each comes down to sorting integer keys, which have only one
 * sorted order, so neither threads nor the instruction set can change a result. */
#include "exec/library/sort.h"

#include <string.h>

enum { NANOSECONDS_PER_KEY = 5, MOST_PIECES = 256, PIECES_PER_THREAD = 8, SMALLEST_GROUP = 16 };

uint8_t cf_lanes_by_mask[256][8];

__attribute__((constructor(101))) static void list_lanes(void) {
    for (unsigned mask = 0; mask < CF_COUNT(cf_lanes_by_mask); mask++) {
        int set = 0, clear = __builtin_popcount(mask);
        for (uint8_t lane = 0; lane < 8; lane++)
            cf_lanes_by_mask[mask][mask >> lane & 1 ? set++ : clear++] = lane;
    }
}

/* One row, and the threads that it has to itself. */
typedef struct {
    const cf_sorter *sorter;
    cf_ordering order;
    const char *values;
    int64_t count;
    int threads;
} row;

static int64_t value_bytes(const row *in) { return cf_dtypes[in->order.dtype].size; }

/* Sorting keys on several threads: halve every piece until there are enough, then sort each. */

typedef struct {
    const cf_sorter *sorter;
    char *keys;
    bool wide;
    int64_t span; /* Piece i runs from cuts[i * span] to cuts[(i + 1) * span]. */
    int64_t cuts[MOST_PIECES + 1];
} pieces;

static void work_on_piece(void *shared, int thread, int64_t task) {
    (void)thread;
    pieces *job = shared;
    int64_t *cuts = job->cuts + task * job->span, count = cuts[job->span] - cuts[0];
    char *keys = job->keys + cuts[0] * (job->wide ? 8 : 4);
    if (job->span == 1)
        job->sorter->sort(keys, count, job->wide);
    else
        cuts[job->span / 2] =
            cuts[0] + (count > CF_SORT_SMALL ? job->sorter->halve(keys, count, job->wide) : 0);
}

static void sort_keys(const row *in, void *keys, bool wide) {
    if (in->threads == 1) {
        in->sorter->sort(keys, in->count, wide);
        return;
    }
    int64_t total = 1;
    while (total < MOST_PIECES && total < in->threads * PIECES_PER_THREAD)
        total *= 2;
    pieces job = {in->sorter, keys, wide, total, {0}};
    job.cuts[total] = in->count;
    for (; job.span; job.span /= 2)
        cf_parallel(in->threads, total / job.span, work_on_piece, &job);
}

/* Values */

static int64_t key_of(const row *in, const void *value) {
    int64_t key;
    in->sorter->encode(in->order, value, 1, &key, true);
    return key;
}

/* The first position of the sorted values whose key is not below `key`. */
static int64_t find_run(const row *in, const char *sorted, int64_t key) {
    int64_t first = 0, end = in->count;
    while (first < end) {
        int64_t middle = first + (end - first) / 2;
        if (key_of(in, sorted + middle * value_bytes(in)) < key)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

/* Keys forget the sign of a zero and the bits of a NaN, so those are put back in their own order.
 */
static void restore_merged(const row *in, char *sorted) {
    bool wide = value_bytes(in) == 8;
    int64_t zero = 0, nan = -1;
    int64_t next_zero = find_run(in, sorted, key_of(in, &zero));
    int64_t next_nan = find_run(in, sorted, key_of(in, &nan));
    for (int64_t i = 0; i < in->count; i++) {
        double value =
            wide ? ((const cf_loose_f64 *)in->values)[i] : ((const cf_loose_f32 *)in->values)[i];
        if (value < 0 || value > 0) continue;
        cf_word_set(sorted, value == 0 ? next_zero++ : next_nan++, cf_word_get(in->values, i, wide),
                    wide);
    }
}

typedef struct {
    const row *in;
    char *out;
    atomic_bool merged;
} coding;

static void encode_range(void *shared, int64_t first, int64_t end) {
    coding *job = shared;
    const row *in = job->in;
    int64_t size = value_bytes(in);
    if (in->sorter->encode(in->order, in->values + first * size, end - first,
                           job->out + first * size, size == 8))
        atomic_store_explicit(&job->merged, true, memory_order_relaxed);
}

static void decode_range(void *shared, int64_t first, int64_t end) {
    const coding *job = shared;
    job->in->sorter->decode(job->in->order, job->out + first * value_bytes(job->in), end - first);
}

static void over_row(const row *in, cf_range_fn run, void *shared) {
    if (in->threads == 1)
        run(shared, 0, in->count);
    else
        cf_spread(&(cf_context){.threads = in->threads}, in->count, 1, run, shared);
}

static void sort_values(const row *in, char *out) {
    coding job = {in, out, false};
    over_row(in, encode_range, &job);
    sort_keys(in, out, value_bytes(in) == 8);
    over_row(in, decode_range, &job);
    if (atomic_load(&job.merged)) restore_merged(in, out);
}

/* Indices. Each word that is sorted has a position in its low bits, which makes the sort stable,
 * and above it as many leading bits of the key as fit. */

typedef struct {
    const row *in;
    int position_bits;
    int64_t least; /* Subtracted from each key, so that small integers need few bits. */
} key_packing;

static int bit_length(uint64_t x) { return x ? 64 - __builtin_clzll(x) : 0; }

static int64_t pack(key_packing how, int64_t key, int dropped, int64_t position) {
    uint64_t kept = ((uint64_t)key - (uint64_t)how.least) >> dropped;
    return (int64_t)(kept << how.position_bits | (uint64_t)position) ^ INT64_MIN;
}

static int64_t position_mask(key_packing how) { return ((int64_t)1 << how.position_bits) - 1; }
static int left_over(key_packing how, int bits) {
    return (int)cf_max64(bits + how.position_bits - 64, 0);
}

/* Sorts each run of words that agree so far by the `dropped` bits that did not fit. A word has room
 * for at least 8 bits of key, so this recurses at most 8 deep. */
static void break_ties(key_packing how, cf_loose_i64 *words, int64_t count, int dropped) {
    for (int64_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && !((words[end] ^ words[first]) >> how.position_bits);)
            end++;
        if (end - first == 1) continue;
        int still = left_over(how, dropped);
        for (int64_t i = first; i < end; i++) {
            int64_t position = words[i] & position_mask(how);
            int64_t key = key_of(how.in, how.in->values + position * value_bytes(how.in));
            words[i] = pack(how, key, still, position);
        }
        how.in->sorter->sort(words + first, end - first, true);
        if (still) break_ties(how, words + first, end - first, still);
    }
}

static void sort_indices(const row *in, cf_loose_i64 *words) {
    const int64_t count = in->count;
    int64_t least = INT32_MIN, most = INT32_MAX;
    in->sorter->encode(in->order, in->values, count, words, true);
    if (value_bytes(in) == 8) in->sorter->find_range(words, count, true, &least, &most);
    key_packing how = {in, bit_length((uint64_t)count - 1), least};
    int dropped = left_over(how, bit_length((uint64_t)most - (uint64_t)least));
    for (int64_t i = 0; i < count; i++)
        words[i] = pack(how, words[i], dropped, i);
    sort_keys(in, words, true);
    if (dropped) break_ties(how, words, count, dropped);
    for (int64_t i = 0; i < count; i++)
        words[i] &= position_mask(how);
}

/* Top-k of a few. The row is cut into groups, and k of them have a key that is no greater than the
 * kth least of their minima. So nothing above that bar can be wanted, and most groups are read
 * once. */

typedef struct {
    int64_t k, group, groups;
    int64_t
        room; /* The most candidates: k - 1 whole groups, k that tie with the bar, and a spare. */
} sieve;

static bool is_few(int64_t k, int64_t count) { return k * SMALLEST_GROUP <= count; }

/* Larger groups leave fewer minima to sort, but more values to read again. */
static sieve plan_sieve(int64_t k, int64_t count) {
    int64_t group = SMALLEST_GROUP;
    while (group < CF_SORT_SMALL && group * group * k < 2 * count)
        group *= 2;
    return (sieve){k, group, cf_ceil_div(count, group), k * group + k};
}

static int64_t sieve_words(sieve plan) { return 2 * plan.groups + 3 * plan.room; }

typedef struct {
    const row *in;
    int64_t group, *minima;
} survey;

/* Takes the groups that start in the range. */
static void survey_range(void *shared, int64_t first, int64_t end) {
    const survey *job = shared;
    const row *in = job->in;
    first = cf_round_up(first, job->group);
    end = cf_min64(cf_round_up(end, job->group), in->count);
    if (first < end)
        in->sorter->find_minima(in->order, in->values + first * value_bytes(in), end - first,
                                job->group, job->minima + first / job->group);
}

/* Lists what is below the bar and the first k that are on it, in the order of their positions. */
static int64_t list_candidates(const row *in, sieve plan, const int64_t *minima, int64_t bar,
                               int64_t *keys, int64_t *positions) {
    int64_t listed = 0, ties = 0, block[CF_SORT_SMALL];
    for (int64_t group = 0; group < plan.groups; group++) {
        if (minima[group] > bar || (minima[group] == bar && ties >= plan.k)) continue;
        int64_t first = group * plan.group, count = cf_min64(plan.group, in->count - first);
        in->sorter->encode(in->order, in->values + first * value_bytes(in), count, block, true);
        for (int64_t i = 0; i < count; i++) {
            keys[listed] = block[i];
            positions[listed] = first + i;
            ties += block[i] == bar;
            listed += (block[i] < bar) | ((block[i] == bar) & (ties <= plan.k));
        }
    }
    return listed;
}

static void select_few(const row *in, sieve plan, int64_t *scratch, cf_loose_i64 *out) {
    int64_t *minima = scratch, *sorted = minima + plan.groups, *keys = sorted + plan.groups;
    int64_t *positions = keys + plan.room, *ranking = positions + plan.room;
    over_row(in, survey_range, &(survey){in, plan.group, minima});
    memcpy(sorted, minima, (size_t)plan.groups * sizeof *sorted);
    in->sorter->sort(sorted, plan.groups, true);
    int64_t listed = list_candidates(in, plan, minima, sorted[plan.k - 1], keys, positions);
    sort_indices(&(row){in->sorter, {CF_I64, false}, (char *)keys, listed, 1}, ranking);
    for (int64_t i = 0; i < plan.k; i++)
        out[i] = positions[ranking[i]];
}

/* Rows */

typedef struct {
    const cf_library_call *call;
    row first;
    const cf_ranker *ranker; /* If it takes these rows. */
    int64_t k, rows, rows_per_task;
    int threads;
    int64_t *scratch, scratch_words; /* So many for each thread. */
} sorting;

static void sort_rows(void *shared, int thread, int64_t task) {
    const sorting *job = shared;
    const cf_array *result = &job->call->out;
    int64_t *scratch = job->scratch_words ? job->scratch + thread * job->scratch_words : NULL;
    int64_t end = cf_min64((task + 1) * job->rows_per_task, job->rows);
    for (int64_t i = task * job->rows_per_task; i < end; i++) {
        row in = job->first;
        in.values += i * in.count * value_bytes(&in);
        char *out = (char *)result->data + i * job->k * cf_dtypes[result->dtype].size;
        if (!(job->call->mode & CF_SORT_INDICES)) {
            sort_values(&in, out);
        } else if (!scratch) {
            sort_indices(&in, (cf_loose_i64 *)out);
        } else if (is_few(job->k, in.count)) {
            select_few(&in, plan_sieve(job->k, in.count), scratch, (cf_loose_i64 *)out);
        } else {
            sort_indices(&in, scratch);
            memcpy(out, scratch, (size_t)job->k * sizeof(int64_t));
        }
    }
}

static void rank_rows(void *shared, int thread, int64_t task) {
    (void)thread;
    const sorting *job = shared;
    const cf_array *result = &job->call->out;
    const row *in = &job->first;
    const int64_t first = task * job->rows_per_task;
    const cf_short_rows part = {.order = in->order,
                                .values = in->values + first * in->count * value_bytes(in),
                                .out = (char *)result->data +
                                       first * job->k * cf_dtypes[result->dtype].size,
                                .count = (int)in->count,
                                .k = (int)job->k,
                                .indices = job->call->mode & CF_SORT_INDICES};
    job->ranker->rank_rows(&part, cf_min64(job->rows_per_task, job->rows - first));
}

static sorting plan_sorting(const cf_library_call *call, const cf_context *context) {
    const cf_array *x = &call->in[0];
    int64_t count = x->shape.at[x->shape.count - 1];
    sorting job = {.call = call,
                   .first = {CF_ISA_PICK(context->isa, cf_sorter),
                             {x->dtype, call->mode & CF_SORT_DESCENDING},
                             x->data,
                             count,
                             1},
                   .rows = x->size / count};
    job.k = call->out.size / job.rows;
    bool few = is_few(job.k, count);
    int threads = cf_threads_for(context, x->size * (few ? 1 : NANOSECONDS_PER_KEY));
    const cf_ranker *ranker = CF_ISA_PICK(context->isa, cf_ranker);
    if (value_bytes(&job.first) == 4 && count <= CF_SHORT_ROW && job.k <= ranker->most_k &&
        job.rows >= ranker->fewest_rows) {
        job.ranker = ranker;
        job.threads = cf_threads_for(context, x->size * (job.k + 4) / 16 + call->out.size);
        job.rows_per_task = cf_round_up(cf_ceil_div(job.rows, job.threads * PIECES_PER_THREAD),
                                        2 * ranker->fewest_rows);
        return job;
    }
    if (job.rows < threads) {
        job.first.threads = threads;
        threads = 1;
    }
    job.rows_per_task = cf_ceil_div(job.rows, threads * PIECES_PER_THREAD);
    job.threads = threads;
    if (job.k < count) job.scratch_words = few ? sieve_words(plan_sieve(job.k, count)) : count;
    return job;
}

size_t cf_sort_scratch(const cf_library_call *call, const cf_context *context) {
    sorting job = plan_sorting(call, context);
    return (size_t)(job.threads * job.scratch_words) * sizeof(int64_t);
}

void cf_run_sort(const cf_library_call *call, const cf_context *context) {
    sorting job = plan_sorting(call, context);
    job.scratch = (int64_t *)context->scratch;
    cf_parallel(job.threads, cf_ceil_div(job.rows, job.rows_per_task),
                job.ranker ? rank_rows : sort_rows, &job);
}
