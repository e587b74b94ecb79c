/* Making and finding the function for a set of inputs. */
#ifndef CF_ONNX_PLANS_H
#define CF_ONNX_PLANS_H

#include "onnx/session.h"

/* A new reference to the function for these inputs, as cf_session_plan describes it. `wanted` is
 * as in cf_run_options. */
cf_status cf_find_plan(cf_session *session, cf_tensor *const *inputs, const bool *wanted,
                       cf_function **function);

#endif
