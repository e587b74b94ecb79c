/* The vectorised steps of sorting. Values of any wide dtype become keys: signed integers of 32 or
 * 64 bits (`wide`), at any address, whose order is the one that is wanted. */
#ifndef CF_EXEC_LIBRARY_SORT_H
#define CF_EXEC_LIBRARY_SORT_H

#include "core/cpu.h"
#include "exec/library/parts.h"

/* How values and keys correspond. */
typedef struct {
    cf_dtype dtype;
    bool descending;
} cf_ordering;

typedef struct {
    /* Both zeros get one key, and so does every NaN. True if it met -0 or a NaN. The keys are at
     * least as wide as the values. */
    bool (*encode)(cf_ordering order, const void *values, int64_t count, void *keys, bool wide);
    /* In place, from keys as wide as the values. */
    void (*decode)(cf_ordering order, void *keys, int64_t count);
    void (*find_range)(const void *keys, int64_t count, bool wide, int64_t *least, int64_t *most);
    /* The least key of each `group` values: a power of two, from 16 to CF_SORT_SMALL. */
    void (*find_minima)(cf_ordering order, const void *values, int64_t count, int64_t group,
                        int64_t *minima);
    /* Moves the keys below an estimate of the median to the front, and counts them. There must be
     * more than CF_SORT_SMALL. */
    int64_t (*halve)(void *keys, int64_t count, bool wide);
    void (*sort)(void *keys, int64_t count, bool wide);
} cf_sorter;

enum { CF_SORT_SMALL = 512 };

CF_ISA_DECLARE(const cf_sorter, cf_sorter);

enum { CF_SHORT_ROW = 256 };

/* Rows of at most CF_SHORT_ROW values of 32 bits, of which the first k in order are wanted. */
typedef struct {
    cf_ordering order;
    const void *values;
    void *out;
    int count, k;
    bool indices;
} cf_short_rows;

/* Takes a vector of rows at a time, which pays if there are enough, and k is small enough. */
typedef struct {
    int fewest_rows, most_k;
    void (*rank_rows)(const cf_short_rows *job, int64_t rows);
} cf_ranker;

CF_ISA_DECLARE(const cf_ranker, cf_ranker);

#endif
