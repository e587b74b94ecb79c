/* Quicksort that partitions a vector at a time, and ends in bitonic networks. */
#include "exec/library/sort.h"
#include "exec/vector.h"

#include <string.h>

enum {
    NETWORK_VECTORS = 16, /* The most that a network sorts. */
    UNROLL = 4,           /* Vectors that a partition reads from one end before it chooses again. */
    MANY_KEYS = 4096      /* From here on, a better pivot is worth a larger sample. */
};

CF_SPECIALISED int64_t key_bytes(bool wide) { return wide ? 8 : 4; }
CF_SPECIALISED int64_t vector_bytes(bool wide) { return key_lanes(wide) * key_bytes(wide); }
CF_SPECIALISED int64_t last_key(bool wide) { return wide ? INT64_MAX : INT32_MAX; }

/* Networks */

/* Sorts each group of `size` lanes, given that its keys rise and then fall. */
CF_SPECIALISED key_vec merge_lanes(key_vec v, int size, bool wide) {
#pragma GCC unroll 4
    for (int distance = size / 2; distance > 0; distance /= 2)
        v = order_key_pairs(v, distance, distance, wide);
    return v;
}

CF_SPECIALISED key_vec sort_lanes(key_vec v, bool wide) {
    const int count = key_lanes(wide);
#pragma GCC unroll 4
    for (int size = 2; size <= count; size *= 2)
        v = merge_lanes(order_key_pairs(v, size - 1, size / 2, wide), size / 2, wide);
    return v;
}

CF_SPECIALISED void order_vectors(key_vec *low, key_vec *high, key_vec other, bool wide) {
    *high = greater_keys(*low, other, wide);
    *low = lesser_keys(*low, other, wide);
}

/* `count` is a constant power of two, so the loops unroll and the vectors stay in registers. */
CF_SPECIALISED void sort_vectors(key_vec *v, int count, bool wide) {
#pragma GCC unroll 16
    for (int i = 0; i < count; i++)
        v[i] = sort_lanes(v[i], wide);
#pragma GCC unroll 4
    for (int size = 2; size <= count; size *= 2) {
#pragma GCC unroll 16
        for (int i = 0; i < count; i++) {
            int mirror = i ^ (size - 1);
            if (i < mirror)
                order_vectors(&v[i], &v[mirror],
                              exchange_keys(v[mirror], key_lanes(wide) - 1, wide), wide);
        }
#pragma GCC unroll 4
        for (int distance = size / 4; distance > 0; distance /= 2)
#pragma GCC unroll 16
            for (int i = 0; i < count; i++)
                if (!(i & distance)) order_vectors(&v[i], &v[i + distance], v[i + distance], wide);
#pragma GCC unroll 16
        for (int i = 0; i < count; i++)
            v[i] = merge_lanes(v[i], key_lanes(wide), wide);
    }
}

CF_SPECIALISED void sort_padded(char *keys, int64_t count, int vectors, bool wide) {
    key_vec v[NETWORK_VECTORS];
#pragma GCC unroll 16
    for (int i = 0; i < vectors; i++)
        v[i] = load_some_keys(keys + i * vector_bytes(wide), count - i * key_lanes(wide), wide);
    sort_vectors(v, vectors, wide);
#pragma GCC unroll 16
    for (int i = 0; i < vectors; i++)
        store_some_keys(keys + i * vector_bytes(wide), count - i * key_lanes(wide), v[i], wide);
}

CF_SPECIALISED void run_network(char *keys, int64_t count, bool wide) {
    if (count <= 2 * key_lanes(wide))
        sort_padded(keys, count, 2, wide);
    else if (count <= 4 * key_lanes(wide))
        sort_padded(keys, count, 4, wide);
    else if (count <= 8 * key_lanes(wide))
        sort_padded(keys, count, 8, wide);
    else
        sort_padded(keys, count, NETWORK_VECTORS, wide);
}

static void sort_few(char *keys, int64_t count, bool wide) {
    wide ? run_network(keys, count, true) : run_network(keys, count, false);
}

/* Partitions */

/* Keys below the pivot fill the array from `low` up, and the others from `high` down. */
typedef struct {
    char *low, *high;
} ends;

CF_SPECIALISED void deal_vector(ends *to, key_vec v, key_vec pivot, bool wide) {
    int64_t below = deal_keys(v, pivot, to->low, to->high, wide) * key_bytes(wide);
    to->low += below;
    to->high -= vector_bytes(wide) - below;
}

/* In place: setting a block aside from each end makes room, and reading from the end with less room
 * keeps a block's worth at both. */
CF_SPECIALISED int64_t run_partition(char *keys, int64_t count, int64_t pivot, bool wide) {
    const int64_t step = vector_bytes(wide), block = UNROLL * step;
    const key_vec pivots = splat_key(pivot, wide);
    ends to = {keys, keys + count * key_bytes(wide)}, from = {to.low + block, to.high - block};
    char aside[3 * UNROLL * sizeof(key_vec)];
    memcpy(aside, to.low, (size_t)block);
    memcpy(aside + block, from.high, (size_t)block);
    while (from.high - from.low >= block) {
        bool from_low = from.low - to.low <= to.high - from.high;
        const char *next = from_low ? from.low : from.high - block;
        from.low += from_low ? block : 0;
        from.high -= from_low ? 0 : block;
        key_vec v[UNROLL];
        for (int i = 0; i < UNROLL; i++)
            v[i] = load_keys(next + i * step, wide);
        for (int i = 0; i < UNROLL; i++)
            deal_vector(&to, v[i], pivots, wide);
    }
    /* A whole block, though less is left: a copy of a fixed size needs no branches. */
    memcpy(aside + 2 * block, from.low, (size_t)block);
    int64_t left = 2 * block + (from.high - from.low);
    for (; left % step; left -= key_bytes(wide)) {
        int64_t key = cf_word_get(aside + left, -1, wide);
        cf_word_set(to.low, 0, key, wide);
        cf_word_set(to.high, -1, key, wide);
        to.low += (key < pivot) * key_bytes(wide);
        to.high -= (key >= pivot) * key_bytes(wide);
    }
    for (; left; left -= step)
        deal_vector(&to, load_keys(aside + left - step, wide), pivots, wide);
    return (to.low - keys) / key_bytes(wide);
}

static int64_t partition(char *keys, int64_t count, int64_t pivot, bool wide) {
    return wide ? run_partition(keys, count, pivot, true)
                : run_partition(keys, count, pivot, false);
}

CF_SPECIALISED int64_t median_of_sample(const char *keys, int64_t count, bool wide) {
    enum { FEWEST = 5 };
    int64_t sample[NETWORK_VECTORS * sizeof(key_vec) / sizeof(int64_t)];
    int64_t taken = count < MANY_KEYS ? cf_max64(2 * key_lanes(wide), FEWEST) : 8 * key_lanes(wide);
    int64_t step = count / taken;
    for (int64_t i = 0; i < taken; i++)
        cf_word_set(sample, i, cf_word_get(keys, i * step + step / 2, wide), wide);
    sort_few((char *)sample, taken, wide);
    return cf_word_get(sample, taken / 2, wide);
}

static int64_t estimate_median(const char *keys, int64_t count, bool wide) {
    return wide ? median_of_sample(keys, count, true) : median_of_sample(keys, count, false);
}

static void find_range(const void *keys, int64_t count, bool wide, int64_t *least, int64_t *most) {
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (int64_t i = 0; i < count; i++) {
        low = cf_min64(low, cf_word_get(keys, i, wide));
        high = cf_max64(high, cf_word_get(keys, i, wide));
    }
    *least = low;
    *most = high;
}

/* Halves the range of the keys, so no input survives more than 64 such pivots. */
static int64_t middle_of_range(const char *keys, int64_t count, bool wide) {
    int64_t least, most;
    find_range(keys, count, wide, &least, &most);
    return (int64_t)((uint64_t)most - ((uint64_t)most - (uint64_t)least) / 2);
}

/* Recurses into the smaller part alone, so at most log2(count) deep. When `patience` has run out,
 * the samples have been misleading for too long, and are no longer trusted. */
static void quicksort(char *keys, int64_t count, int patience, bool wide) {
    while (count > NETWORK_VECTORS * key_lanes(wide)) {
        int64_t pivot = patience-- > 0 ? estimate_median(keys, count, wide)
                                       : middle_of_range(keys, count, wide);
        int64_t below = partition(keys, count, pivot, wide);
        if (below == 0) {
            /* The pivot is the least key, so all its copies can be put in place. */
            if (pivot == last_key(wide)) return;
            below = partition(keys, count, pivot + 1, wide);
        } else if (below > count - below) {
            quicksort(keys + below * key_bytes(wide), count - below, patience, wide);
            count = below;
            continue;
        } else {
            quicksort(keys, below, patience, wide);
        }
        keys += below * key_bytes(wide);
        count -= below;
    }
    if (count > 1) sort_few(keys, count, wide);
}

static void sort(void *keys, int64_t count, bool wide) {
    quicksort(keys, count, 2 * (64 - __builtin_clzll((uint64_t)count | 1)), wide);
}

static int64_t halve(void *keys, int64_t count, bool wide) {
    return partition(keys, count, estimate_median(keys, count, wide), wide);
}

/* Keys. A float's is its magnitude with its sign, as an integer; an unsigned value's has the top
 * bit turned; and turning every bit reverses the order. The two widths are spelled apart because a
 * compiler will not narrow 64-bit arithmetic to twice as many lanes. */

static const int32_t INFINITY_32 = 0x7f800000;
static const int64_t INFINITY_64 = 0x7ff0000000000000;

static int64_t turned_bits(cf_ordering order) {
    int64_t top = order.dtype == CF_U64 ? INT64_MIN : order.dtype == CF_U32 ? INT32_MIN : 0;
    return order.descending ? ~top : top;
}

static bool encode_32(cf_ordering order, const cf_loose_i32 *restrict values, int64_t count,
                      void *restrict keys, bool wide) {
    int32_t turned = (int32_t)turned_bits(order), merged = 0;
    bool is_float = cf_is_float(order.dtype);
    for (int64_t i = 0; i < count; i++) {
        int32_t key = values[i], size = key & INT32_MAX;
        if (is_float) {
            merged |= (size > INFINITY_32) | (key == INT32_MIN);
            key = size > INFINITY_32 ? INT32_MAX : key < 0 ? -size : size;
        }
        cf_word_set(keys, i, key ^ turned, wide);
    }
    return merged;
}

static bool encode_64(cf_ordering order, const cf_loose_i64 *restrict values, int64_t count,
                      cf_loose_i64 *restrict keys) {
    int64_t turned = turned_bits(order), merged = 0;
    bool is_float = cf_is_float(order.dtype);
    for (int64_t i = 0; i < count; i++) {
        int64_t key = values[i], size = key & INT64_MAX;
        if (is_float) {
            merged |= (size > INFINITY_64) | (key == INT64_MIN);
            key = size > INFINITY_64 ? INT64_MAX : key < 0 ? -size : size;
        }
        keys[i] = key ^ turned;
    }
    return merged;
}

static bool encode(cf_ordering order, const void *values, int64_t count, void *keys, bool wide) {
    return cf_dtypes[order.dtype].size == 8 ? encode_64(order, values, count, keys)
                                            : encode_32(order, values, count, keys, wide);
}

static void decode(cf_ordering order, void *keys, int64_t count) {
    int64_t turned = turned_bits(order);
    bool is_float = cf_is_float(order.dtype);
    if (!turned && !is_float) return;
    if (cf_dtypes[order.dtype].size == 8) {
        for (cf_loose_i64 *at = keys, *end = at + count; at < end; at++) {
            int64_t key = *at ^ turned;
            *at = is_float && key < 0 ? INT64_MIN - key : key;
        }
    } else {
        for (cf_loose_i32 *at = keys, *end = at + count; at < end; at++) {
            int32_t key = *at ^ (int32_t)turned;
            *at = is_float && key < 0 ? INT32_MIN - key : key;
        }
    }
}

CF_SPECIALISED int64_t least_of(const char *keys, int64_t count, bool wide) {
    key_vec least = load_keys(keys, wide);
    for (int64_t i = key_lanes(wide); i < count; i += key_lanes(wide))
        least = lesser_keys(least, load_keys(keys + i * key_bytes(wide), wide), wide);
#pragma GCC unroll 4
    for (int distance = key_lanes(wide) / 2; distance > 0; distance /= 2)
        least = lesser_keys(least, exchange_keys(least, distance, wide), wide);
    char stored[sizeof(key_vec)];
    store_keys(stored, least, wide);
    return cf_word_get(stored, 0, wide);
}

static void find_minima(cf_ordering order, const void *values, int64_t count, int64_t group,
                        int64_t *minima) {
    bool wide = cf_dtypes[order.dtype].size == 8;
    _Alignas(key_vec) char keys[CF_SORT_SMALL * sizeof(int64_t)];
    for (int64_t first = 0; first < count; first += CF_SORT_SMALL) {
        int64_t taken = cf_min64(CF_SORT_SMALL, count - first);
        encode(order, (const char *)values + first * key_bytes(wide), taken, keys, wide);
        for (; taken & (group - 1); taken++)
            cf_word_set(keys, taken, last_key(wide), wide);
        for (const char *at = keys; taken; taken -= group, at += group * key_bytes(wide))
            *minima++ = wide ? least_of(at, group, true) : least_of(at, group, false);
    }
}

const cf_sorter CF_ISA_NAME(cf_sorter) = {encode, decode, find_range, find_minima, halve, sort};
