/** Profiles: where the time of a whole run goes, over every plan and between the kernels, set
 *  against this machine's measured limits. docs/dumps.md explains how to read one. */
#ifndef CASTFUSE_PROFILE_H
#define CASTFUSE_PROFILE_H

#include "castfuse/function.h"
#include "castfuse/session.h"

CF_BEGIN_DECLS

/** Start from CF_PROFILE_OPTIONS_INIT. */
typedef struct cf_profile_options {
    size_t size; /**< sizeof(cf_profile_options), so that later releases can add fields. */
    /** "text" (or NULL), "json", "html", or "trace": the timeline of one run, for Perfetto. */
    const char *format;
    const char *title; /**< A heading, or NULL. */
    /** Repeats the run for about this long, and from 3 to 1001 times. 0 means a second, or up to
     *  eight where a run is slow. */
    double seconds;
    int rows;   /**< How many kernels the text ranks. */
    bool color; /**< Colours text for a terminal. */
    /** As in cf_run_options. It may be NULL. */
    bool (*cancelled)(void *context);
    void *context;
} cf_profile_options;

#define CF_PROFILE_OPTIONS_INIT                                                                    \
    { sizeof(cf_profile_options), NULL, NULL, 0, 10, false, NULL, NULL }

/* Each of these gives UTF-8 text with a terminator, which the caller frees with cf_free, or NULL on
 * failure. `options` may be NULL. Measuring the machine takes 256 MiB for a moment. */

/** Calls `run` many times, and profiles whatever it computes on the calling thread: any number of
 *  evaluations, functions and sessions. Each call should do the same work.
 *
 *  Errors: the first that `run` returns; CF_ERR_ARGUMENT if it runs no kernel; CF_ERR_UNSUPPORTED
 *  if one call runs over a million kernels, or all calls over 1000 different plans. */
CF_API cf_status cf_profile(cf_status (*run)(void *argument), void *argument,
                            const cf_profile_options *options, char **text);

/** Profiles cf_session_run on these inputs. */
CF_API cf_status cf_session_profile(cf_session *session, cf_tensor *const *inputs,
                                    const cf_profile_options *options, char **text);

/** Profiles cf_function_call on these inputs. */
CF_API cf_status cf_function_profile(const cf_function *function, cf_tensor *const *inputs,
                                     const cf_profile_options *options, char **text);

CF_END_DECLS

#endif
