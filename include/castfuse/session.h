/** Running ONNX models: open a session, ask it about its inputs and outputs, and run it.
 *
 *  A session records its model for each new set of input shapes, and keeps the plan in a cache of
 *  bounded size. Any number of threads may use one at once, and it stays usable after any error.
 * Plans keep the settings that they were made with, so set the device up before opening a session
 * on it.
 *
 *  Text that comes from a model lasts as long as its session, and need not be valid UTF-8. Asked
 *  about a NULL session or port, a function answers 0, false or NULL.
 *
 *  docs/onnx.md says which models and files are read, and docs/limits.md gives the limits. */
#ifndef CASTFUSE_SESSION_H
#define CASTFUSE_SESSION_H

#include "castfuse/function.h"

CF_BEGIN_DECLS

typedef struct cf_session cf_session;

/* Opening and closing */

/** Opens a model, and the external data that it names in its folder. The caller closes the session,
 *  which is NULL on failure.
 *
 *  The files are read, and the session does not depend on them afterwards. With
 *  CF_SETTING_MAP_FILES, one of over 1 MiB is mapped instead. It may then be deleted, or replaced
 * by a rename, but must not be written to: that gives CF_ERR_IO, wrong results or SIGBUS.
 *
 *  Errors: CF_ERR_IO; CF_ERR_FORMAT, which says what the file is if it is no model; CF_ERR_LIMIT;
 *  CF_ERR_MEMORY; and CF_ERR_UNSUPPORTED, which lists everything that castfuse lacks. */
CF_API cf_status cf_session_open(cf_device *device, const char *path, cf_session **session);

/** Opens a model in memory, which can have no external data. The bytes must stay unchanged until
 *  `release(context)` is called: exactly once, on any thread, even when this call fails. `release`
 *  may be NULL. The bytes are the caller's, so packed weights are kept beside them. */
CF_API cf_status cf_session_open_memory(cf_device *device, const void *bytes, size_t size,
                                        cf_release_fn release, void *context, cf_session **session);

/** Gives every symbolic extent of a name one size, which each run must then keep to. */
typedef struct cf_fixed_extent {
    const char *name;
    bool is_denotation; /**< The name is the axis's denotation, such as "DATA_BATCH". */
    int64_t extent;
} cf_fixed_extent;

/** Takes the place of an initializer of the main graph, whose own data is then not read. */
typedef struct cf_initializer {
    const char *name;
    cf_tensor *tensor; /**< On the session's device, with the initializer's dtype and shape. */
    bool required;     /**< A model that has no such initializer is refused. */
} cf_initializer;

/** Start from CF_OPEN_OPTIONS_INIT. What it points to is needed only during the call, but for the
 *  bytes. */
typedef struct cf_open_options {
    size_t size;      /**< sizeof(cf_open_options), so that later releases can add fields. */
    const char *path; /**< As for cf_session_open. If it is NULL, the next four give the model. */
    const void *bytes;
    size_t byte_count;
    cf_release_fn release; /**< As for cf_session_open_memory; not called if there is a path. */
    void *context;
    const cf_fixed_extent *extents;
    size_t extent_count;
    const cf_initializer *initializers;
    size_t initializer_count;
    /** Random ops that have no seed of their own draw a sequence that this one decides. With NULL,
     *  no two sessions draw the same. */
    const uint64_t *seed;
    /** Where to write the model with those extents and initializers in it, or NULL. External data
     *  goes to one file, whose path is this with ".data" added. */
    const char *save_path;
    /** Names of values in the main graph, which become outputs after the model's own and declare no
     *  type. One that is an output already is not added again. `save_path` does not get them. */
    const char *const *extra_outputs;
    size_t extra_output_count;
} cf_open_options;

#define CF_OPEN_OPTIONS_INIT                                                                       \
    { sizeof(cf_open_options), NULL, NULL, 0, NULL, NULL, NULL, 0, NULL, 0, NULL, NULL, NULL, 0 }

/** Opens a model with options. Errors: those of cf_session_open; CF_ERR_ARGUMENT, CF_ERR_DTYPE,
 *  CF_ERR_SHAPE or CF_ERR_DEVICE for an extent, initializer or extra output that does not fit. */
CF_API cf_status cf_session_open_with(cf_device *device, const cf_open_options *options,
                                      cf_session **session);

/** No other thread may be using it. Tensors that it gave stay valid. It also does what
 *  cf_trim_memory does. NULL is ignored. */
CF_API void cf_session_close(cf_session *session);

/* Describing the model */

/** Borrowed. */
CF_API cf_device *cf_session_device(const cf_session *session);

/** One of the files that it was opened from: the model's, and then those of its external data.
 *  `*path` is its real path, or NULL past the end. `*digest` is a hash of what the session took
 * from it, to compare with that of another session with the same CF_SETTING_MAP_FILES. It tells of
 * an accidental change, and is no proof against a forgery. CF_ERR_IO if a mapped file has changed.
 */
CF_API cf_status cf_session_file(const cf_session *session, size_t index, const char **path,
                                 uint64_t *digest);

/** A field of the model: "producer_name", "producer_version", "domain", "model_version",
 *  "doc_string", "graph_name" or "graph_doc_string". NULL for any other. */
CF_API const char *cf_session_info(const cf_session *session, const char *field);

/** One of the model's metadata_props. False past the end. `key` or `value` may be NULL. */
CF_API bool cf_session_metadata(const cf_session *session, size_t index, const char **key,
                                const char **value);

/** Calls `visit` with the name and the op of each node, those of subgraphs and functions too. A
 *  node without a name goes by its first output's. */
CF_API void cf_session_visit_nodes(const cf_session *session,
                                   void (*visit)(void *context, const char *name, const char *op),
                                   void *context);

/** One input or output, as the model declares it. It lasts as long as its session. */
typedef struct cf_port cf_port;

/** Inputs keep the model's order, but those that an initializer stands in for come last. */
CF_API size_t cf_session_input_count(const cf_session *session);
CF_API size_t cf_session_output_count(const cf_session *session);
/** NULL past the end. */
CF_API const cf_port *cf_session_input(const cf_session *session, size_t index);
CF_API const cf_port *cf_session_output(const cf_session *session, size_t index);
/** As cf_session_output, with the dtype, the rank and the extents that the model leaves out filled
 *  in where they can be inferred. If it leaves any out, the first call records it a few times. Also
 *  NULL for want of memory. */
CF_API const cf_port *cf_session_inferred_output(cf_session *session, size_t index);

CF_API const char *cf_port_name(const cf_port *port);
/** ONNX's spelling, such as "tensor(float)" or "seq(tensor(int64))"; "" if it is not declared. */
CF_API const char *cf_port_type(const cf_port *port);
/** The dtype of its elements. False if it is not declared. */
CF_API bool cf_port_dtype(const cf_port *port, cf_dtype *dtype);
/** Its shape, with -1 for an extent that is not fixed. False if not even the rank is declared. */
CF_API bool cf_port_shape(const cf_port *port, cf_dims *shape);
/** The name of a symbolic extent, such as "batch", or NULL. */
CF_API const char *cf_port_symbol(const cf_port *port, int axis);
/** Whether a run fails without this input: it is not optional, and has no initializer. */
CF_API bool cf_port_is_required(const cf_port *port);
/** Whether its value is a sequence of tensors. */
CF_API bool cf_port_is_sequence(const cf_port *port);
/** Whether it is of an optional type, whose value may be absent. */
CF_API bool cf_port_is_optional(const cf_port *port);

/* Running */

/** A kernel that has just run. */
typedef struct cf_kernel_event {
    int64_t start_ns, end_ns; /**< By CLOCK_MONOTONIC. */
    /** The nodes that it computes, up to 32. First is its product or library op, or its result. */
    const char *const *nodes;
    int node_count;
} cf_kernel_event;

/** Start from CF_RUN_OPTIONS_INIT. Later releases may add fields at the end, and give them their
 *  defaults in a program that was built without them. */
typedef struct cf_run_options {
    size_t size; /**< sizeof(cf_run_options). */
    /** A flag for each output: only those are computed. NULL for all of them. */
    const bool *wanted;
    /** Asked on the calling thread, at each iteration of a loop and now and then during any other
     * long work, so it should be quick. True ends the run with CF_ERR_CANCELLED. May be NULL. */
    bool (*cancelled)(void *context);
    void *context; /**< For `cancelled` and `kernel_ran`. */
    /** Called on the calling thread after each kernel, and must not use the library. The event
     *  lasts until it returns. May be NULL. */
    void (*kernel_ran)(void *context, const cf_kernel_event *event);
    /** For each output, -1 or the input that is donated to it, as in cf_function_call_donating.
     *  GroupQueryAttention and TensorScatter then write only a cache's new rows. NULL for none.
     *  Only cf_session_run takes it. */
    const int *takes_over;
} cf_run_options;

#define CF_RUN_OPTIONS_INIT                                                                        \
    { sizeof(cf_run_options), NULL, NULL, NULL, NULL, NULL }

/** Runs the model. `options` may be NULL.
 *
 *  `inputs` has cf_session_input_count entries, which are borrowed: tensors on the session's
 *  device, or NULL for an input that is not given.
 *
 *  `outputs` has room for cf_session_output_count entries. Each is evaluated, has memory of its
 *  own unless it takes an input's over, and is owned as an op's result is. It is NULL if it is not
 * wanted or is an absent optional, and all are NULL on failure. An error names the input or the
 * node at fault. */
CF_API cf_status cf_session_run(cf_session *session, cf_tensor *const *inputs, cf_tensor **outputs,
                                const cf_run_options *options);

/** As cf_session_run, but leaves the outputs unevaluated, so that the model fuses with the caller's
 *  own ops. Only what decides a shape or a branch is computed; if that depends on a placeholder,
 *  the result is CF_ERR_PLACEHOLDER. An output may be an input or a weight itself. */
CF_API cf_status cf_session_record(cf_session *session, cf_tensor *const *inputs,
                                   cf_tensor **outputs, const cf_run_options *options);

/* Sequences. One travels as a tensor handle, which only these functions, sessions, scopes,
 * cf_retain and cf_release understand. */

/** A sequence of tensors of `dtype`, which it keeps alive. It is owned as an op's result is, and
 *  carries an error as one does. */
CF_API cf_tensor *cf_sequence(cf_dtype dtype, cf_tensor *const *items, size_t count);
/** A new sequence with one more item, made in constant time. */
CF_API cf_tensor *cf_sequence_append(cf_tensor *sequence, cf_tensor *item);
CF_API bool cf_tensor_is_sequence(const cf_tensor *tensor);
/** 0 for what is no sequence. */
CF_API size_t cf_sequence_length(const cf_tensor *sequence);
/** Borrowed from the sequence. NULL past the end. */
CF_API cf_tensor *cf_sequence_item(const cf_tensor *sequence, size_t index);

/* Tensor files: a serialised TensorProto, the content of a .pb file. */

/** Gives a copy, which is owned as an op's result is; or NULL on failure. */
CF_API cf_status cf_onnx_decode_tensor(cf_device *device, const void *bytes, size_t size,
                                       cf_tensor **tensor);

/** Evaluates the tensor first. `name` may be NULL. The caller frees `*bytes` with cf_free. */
CF_API cf_status cf_onnx_encode_tensor(cf_tensor *tensor, const char *name, void **bytes,
                                       size_t *size);

CF_END_DECLS

#endif
