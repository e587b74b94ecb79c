/** Dumps: a graph as recorded and as planned, what became of each cast, and why each kernel ends
 *  where it does. docs/dumps.md explains how to read one, and lists the fields of the JSON.
 *
 *  With CASTFUSE_DUMP=FOLDER in the environment, every new plan is dumped there too. */
#ifndef CASTFUSE_DUMP_H
#define CASTFUSE_DUMP_H

#include "castfuse/session.h"

CF_BEGIN_DECLS

/** Start from CF_DUMP_OPTIONS_INIT. */
typedef struct cf_dump_options {
    size_t size; /**< sizeof(cf_dump_options), so that later releases can add fields. */
    /** "text" (or NULL), "json", "html", "dot", "svg", or "trace": a timeline for Perfetto.
     *  "svg" runs Graphviz's `dot` from the PATH, and is CF_ERR_UNSUPPORTED without it. */
    const char *format;
    /** Shows only the nodes of this name, their neighbours and their kernels. CF_ERR_ARGUMENT if
     *  there are none. NULL for the whole graph. */
    const char *node;
    /** A heading and a remark for the dump to carry. Either may be NULL. */
    const char *title, *note;
    /** Above 0, runs the plan for about this long, and adds each kernel's median time. */
    double profile_seconds;
    bool ir;       /**< Adds each kernel's IR. */
    bool assembly; /**< Adds the machine code of each kernel that has been compiled to it. */
    bool color;    /**< Colours text for a terminal. */
    /** As in cf_run_options: ends a profile, Graphviz, or a model's own work. It may be NULL.
     */
    bool (*cancelled)(void *context);
    void *context;
} cf_dump_options;

#define CF_DUMP_OPTIONS_INIT                                                                       \
    { sizeof(cf_dump_options), NULL, NULL, NULL, NULL, 0, false, false, false, NULL, NULL }

/* Each of these gives UTF-8 text with a terminator, which the caller frees with cf_free, or NULL on
 * failure. `options` may be NULL. */

/** Shows how cf_eval_all would compute the tensors, and leaves them unevaluated. They may depend on
 *  placeholders, but cannot be profiled then. */
CF_API cf_status cf_dump(cf_tensor *const *tensors, size_t count, const cf_dump_options *options,
                         char **text);

/** `inputs` are as for cf_function_call. Only a profile needs them; otherwise they may be NULL. */
CF_API cf_status cf_function_dump(const cf_function *function, cf_tensor *const *inputs,
                                  const cf_dump_options *options, char **text);

/** Shows the plan for `inputs`, which are as for cf_session_run. Where a shape or a branch depends
 *  on data, what decides it is computed, and the dump shows the rest and says so. */
CF_API cf_status cf_session_dump(cf_session *session, cf_tensor *const *inputs,
                                 const cf_dump_options *options, char **text);

CF_END_DECLS

#endif
