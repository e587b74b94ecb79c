/* The functions that a session keeps, one for each set of input shapes. */
#ifndef CF_ONNX_PLANS_H
#define CF_ONNX_PLANS_H

#include "onnx/session.h"

void cf_plans_init(cf_cache *plans);

/* A new reference to the function for these inputs, as cf_session_plan describes it. `options` is
 * not NULL. */
cf_status cf_find_plan(cf_session *session, cf_tensor *const *inputs, const cf_run_options *options,
                       cf_function **function);

#endif
