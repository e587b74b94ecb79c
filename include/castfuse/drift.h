/** Drift: where half precision or quantisation breaks a model. docs/drift.md explains how to read a
 *  report, says what is measured and lists the fields of the JSON. */
#ifndef CASTFUSE_DRIFT_H
#define CASTFUSE_DRIFT_H

#include "castfuse/session.h"

CF_BEGIN_DECLS

/** A report. It does not depend on the session that it came from. */
typedef struct cf_drift cf_drift;

/** Start from CF_DRIFT_OPTIONS_INIT or CF_DRIFT_AGAINST_INIT. */
typedef struct cf_drift_options {
    size_t size; /**< sizeof(cf_drift_options), so that later releases can add fields. */
    /** CF_F16 or CF_BF16 treats every f32 tensor as if the model had been converted to that dtype.
     *  CF_F32 takes the model as it is. */
    cf_dtype as_dtype;
    /** The relative error that one node may add; or against a reference, that an output may have.
     *  Above 0. */
    double tolerance;
    /** How many nodes the text's ranking shows. The JSON has them all. */
    size_t top;
    /** As in cf_run_options. It may be NULL. */
    bool (*cancelled)(void *context);
    void *context;
} cf_drift_options;

#define CF_DRIFT_OPTIONS_INIT                                                                      \
    { sizeof(cf_drift_options), CF_F32, 0.05, 10, NULL, NULL }
/** For cf_session_drift_against. An error of 10% is a cosine of 0.995 or more. */
#define CF_DRIFT_AGAINST_INIT                                                                      \
    { sizeof(cf_drift_options), CF_F32, 0.1, 10, NULL, NULL }

/** Runs the model in exact and in wide precision, and compares the two at each node. `inputs` are
 *  as for cf_session_run, and `options` may be NULL. The session's device must not be in wide
 *  precision. The caller frees the report, which is NULL on failure. A finding is no failure. */
CF_API cf_status cf_session_drift(cf_session *session, cf_tensor *const *inputs,
                                  const cf_drift_options *options, cf_drift **report);

/** Compares a model with the one that it was quantised or converted from, layer by layer, and finds
 *  the nodes to leave in f32. It runs the reference about once for each layer and sample.
 *
 *  `samples` holds `sample_count` lists of inputs end to end, each as cf_session_run takes them for
 *  `session`. The reference gets them by name. Floats are cast to the dtype that each model
 *  declares, and the sessions may be on different devices. `as_dtype` must stay CF_F32. The rest is
 *  as for cf_session_drift; CF_ERR_ARGUMENT if the models have no output's name in common. */
CF_API cf_status cf_session_drift_against(cf_session *session, cf_session *reference,
                                          cf_tensor *const *samples, size_t sample_count,
                                          const cf_drift_options *options, cf_drift **report);

/** How many nodes, or layers and outputs, were compared. With none, having no finding says nothing
 *  about the model. */
CF_API size_t cf_drift_checked_count(const cf_drift *report);

/** The number of nodes that overflow, turn NaN or lose more precision than the tolerance allows; or
 *  against a reference, of the outputs that pass the tolerance. */
CF_API size_t cf_drift_finding_count(const cf_drift *report);

/** Writes the report as "text" (or NULL) or "json", in UTF-8 with a terminator. The caller frees it
 *  with cf_free. */
CF_API cf_status cf_drift_render(const cf_drift *report, const char *format, char **text);

/** NULL is ignored. */
CF_API void cf_drift_free(cf_drift *report);

CF_END_DECLS

#endif
