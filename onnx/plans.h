/* Making and finding the function for a set of inputs. */
#ifndef CF_ONNX_PLANS_H
#define CF_ONNX_PLANS_H

#include "onnx/session.h"

/* A new reference to the function for these inputs, as cf_session_plan describes it. */
cf_status cf_find_plan(cf_session *session, cf_tensor *const *inputs, const cf_run_options *options,
                       cf_function **function);

#endif
