/** Running ONNX models. A session records its model for each new set of input shapes and keeps the
 *  plan. Any number of threads may run one session at once. */
#ifndef CASTFUSE_SESSION_H
#define CASTFUSE_SESSION_H

#include "castfuse/function.h"

CF_BEGIN_DECLS

typedef struct cf_session cf_session;

/** One input or output, as the model declares it. It lasts as long as its session. */
typedef struct cf_port cf_port;

/** Maps the file, which must not change while the session lives. External data is read from the
 *  model's folder. CF_ERR_UNSUPPORTED lists every op that castfuse lacks. */
CF_API cf_status cf_session_open(cf_device *device, const char *path, cf_session **session);

/** Reads a model in memory, which is borrowed as cf_borrow's is. It may have no external data. */
CF_API cf_status cf_session_open_memory(cf_device *device, const void *bytes, size_t size,
                                        cf_release_fn release, void *context, cf_session **session);

/** Outputs of earlier runs stay valid. NULL is ignored. */
CF_API void cf_session_close(cf_session *session);

/** Borrowed. */
CF_API cf_device *cf_session_device(const cf_session *session);

/** Inputs that must be fed come first, then those that an initializer stands in for. */
CF_API size_t cf_session_input_count(const cf_session *session);
CF_API size_t cf_session_output_count(const cf_session *session);
/** NULL past the end. */
CF_API const cf_port *cf_session_input(const cf_session *session, size_t index);
CF_API const cf_port *cf_session_output(const cf_session *session, size_t index);

CF_API const char *cf_port_name(const cf_port *port);
/** ONNX's spelling, such as "tensor(float)" or "seq(tensor(int64))"; "" if it is not declared. */
CF_API const char *cf_port_type(const cf_port *port);
/** The dtype of its elements. False if it is not declared. */
CF_API bool cf_port_dtype(const cf_port *port, cf_dtype *dtype);
/** Its shape, with -1 for an extent that is not fixed. False if not even the rank is declared. */
CF_API bool cf_port_shape(const cf_port *port, cf_dims *shape);
/** The name of a symbolic extent, or NULL. */
CF_API const char *cf_port_symbol(const cf_port *port, int axis);
/** Whether a run fails without this input. */
CF_API bool cf_port_is_required(const cf_port *port);
/** Whether its value is a sequence of tensors, and whether it may be absent. */
CF_API bool cf_port_is_sequence(const cf_port *port);
CF_API bool cf_port_is_optional(const cf_port *port);

/** A field of the model: "producer_name", "producer_version", "domain", "model_version",
 *  "doc_string", "graph_name" or "graph_doc_string". NULL for any other. */
CF_API const char *cf_session_info(const cf_session *session, const char *field);
/** One of the model's metadata_props. False past the end. */
CF_API bool cf_session_metadata(const cf_session *session, size_t index, const char **key,
                                const char **value);

/** A sequence travels as one tensor handle, which only these functions, sessions, scopes, cf_retain
 *  and cf_release understand. An item is borrowed from its sequence; NULL past the end. */
CF_API cf_tensor *cf_sequence(cf_dtype dtype, cf_tensor *const *items, size_t count);
CF_API bool cf_tensor_is_sequence(const cf_tensor *tensor);
CF_API size_t cf_sequence_length(const cf_tensor *sequence);
CF_API cf_tensor *cf_sequence_item(const cf_tensor *sequence, size_t index);

/** Start from CF_RUN_OPTIONS_INIT. */
typedef struct cf_run_options {
    size_t size; /**< sizeof(cf_run_options), so that later releases can add fields. */
    /** A flag for each output: only those are computed. NULL for all of them. */
    const bool *wanted;
    /** Asked between the turns of a Loop or Scan, on the calling thread. True ends the run with
     *  CF_ERR_CANCELLED. */
    bool (*cancelled)(void *context);
    void *context;
} cf_run_options;

#define CF_RUN_OPTIONS_INIT                                                                        \
    { sizeof(cf_run_options), NULL, NULL, NULL }

/** Runs the model. `inputs` has an entry for each input, NULL where none is given, on the
 *  session's device. `outputs` gets an entry for each output, as cf_function_call's does; it is
 *  NULL for one that is not wanted, or is an absent optional. `options` may be NULL. */
CF_API cf_status cf_session_run(cf_session *session, cf_tensor *const *inputs, cf_tensor **outputs,
                                const cf_run_options *options);

/** Records the model on `inputs` and returns its outputs unevaluated, so that it fuses with the
 *  caller's own ops. On placeholders, a model whose shapes or branches depend on their values is
 *  CF_ERR_PLACEHOLDER. */
CF_API cf_status cf_session_record(cf_session *session, cf_tensor *const *inputs,
                                   cf_tensor **outputs);

/** Reads a serialised TensorProto, the content of a .pb file, into a copy that is owned as an op's
 *  result is. */
CF_API cf_status cf_onnx_decode_tensor(cf_device *device, const void *bytes, size_t size,
                                       cf_tensor **tensor);
/** Evaluates, and serialises as a TensorProto. The caller frees `*bytes` with cf_free. */
CF_API cf_status cf_onnx_encode_tensor(cf_tensor *tensor, const char *name, void **bytes,
                                       size_t *size);

CF_END_DECLS

#endif
