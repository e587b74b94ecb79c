/** Status codes, error messages, lists of dimensions and the version.
 *
 *  These rules hold in every header.
 *  - A function that returns a cf_status gives CF_OK, or else a code, with the cause in
 *    cf_last_error. None aborts, exits or prints, and its arguments stay usable after a failure.
 *  - A NULL pointer is CF_ERR_ARGUMENT unless the entry says what it means, and whatever allocates
 *    may give CF_ERR_MEMORY. Entries do not repeat these two.
 *  - A pointer argument is borrowed for the call, and a `const char *` result is never freed by the
 *    caller, unless the entry says otherwise.
 *  - Later releases may add functions, enumerators, and fields at the end of a struct that starts
 *    with its `size`. No value or other layout changes. */
#ifndef CASTFUSE_BASE_H
#define CASTFUSE_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** The version of these headers. */
#define CF_VERSION "0.1.0"

#define CF_API __attribute__((visibility("default")))

#ifdef __cplusplus
#include <initializer_list>
#define CF_BEGIN_DECLS extern "C" {
#define CF_END_DECLS }
#else
#define CF_BEGIN_DECLS
#define CF_END_DECLS
#endif

CF_BEGIN_DECLS

/** What a call came to. Treat a code that you do not know as a failure. */
typedef enum cf_status {
    CF_OK = 0,
    CF_ERR_ARGUMENT = 1,     /**< An argument is NULL, out of range or inconsistent. */
    CF_ERR_SHAPE = 2,        /**< Shapes or axes do not fit together. */
    CF_ERR_DTYPE = 3,        /**< The op means nothing on this dtype. */
    CF_ERR_DEVICE = 4,       /**< Operands are on different devices. */
    CF_ERR_VALUE = 5,        /**< A value does not fit, divides by zero or is a bad index. */
    CF_ERR_MEMORY = 6,       /**< An allocation failed, or would pass the device's limit. */
    CF_ERR_LIMIT = 7,        /**< A stated limit (rank, size, nesting) was passed. */
    CF_ERR_IO = 8,           /**< A file could not be read or written. */
    CF_ERR_FORMAT = 9,       /**< A file is damaged, or is not what it should be. */
    CF_ERR_UNSUPPORTED = 10, /**< A model uses something that castfuse does not implement. */
    CF_ERR_PLACEHOLDER = 11, /**< A value was asked of a tensor that depends on a placeholder. */
    CF_ERR_CANCELLED = 12    /**< The caller cancelled the run. */
} cf_status;

/** The message of this thread's latest failure, or "" before the first. Never NULL. The thread's
 *  next call into castfuse may overwrite it. */
CF_API const char *cf_last_error(void);

/** The version of the library that is running, such as "0.1.0". */
CF_API const char *cf_version(void);

/** A number that rises whenever a release plans some graph otherwise. The figures of two plans,
 *  such as their counts of kernels, say something about the graphs only within one revision. */
CF_API int cf_planner_revision(void);

/** The allocator that this build uses: "jemalloc" or "libc". */
CF_API const char *cf_allocator_name(void);

/** Frees memory that a castfuse function handed to the caller, which free() must not be given.
 *  NULL is ignored. */
CF_API void cf_free(void *memory);

/** The most axes that a tensor may have. It will not change, so it may size an array. */
#define CF_MAX_RANK 16

/** A borrowed list of integers: a shape, axes, strides. Functions copy what they keep. */
typedef struct cf_dims {
    int count;
    const int64_t *at;
} cf_dims;

/** The list of the `count` integers at `at`. */
static inline cf_dims cf_dims_of(const int64_t *at, int count) {
    cf_dims dims = {count, at};
    return dims;
}

/** The empty list: the shape of a scalar, or "every axis" for a reduction. */
#define CF_NO_DIMS cf_dims_of(NULL, 0)

CF_END_DECLS

/** A list in place: CF_DIMS(2, 3). It lasts for the enclosing block in C, and for the enclosing
 *  statement in C++. */
#ifdef __cplusplus
static inline cf_dims cf_dims_of_list(std::initializer_list<int64_t> list) {
    return cf_dims_of(list.begin(), static_cast<int>(list.size()));
}
#define CF_DIMS(...) cf_dims_of_list({__VA_ARGS__})
#else
#define CF_DIMS(...)                                                                               \
    cf_dims_of((const int64_t[]){__VA_ARGS__},                                                     \
               (int)(sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t)))
#endif

#endif
