/* How far two subjects' outputs differ. */
#ifndef CF_GATE_OUTPUTS_H
#define CF_GATE_OUTPUTS_H

#include "gate/subject.h"

/* Runs both, if they have outputs, and gives the subject's row its "outputs" and "same_inputs". */
cf_status cf_compare_outputs(const cf_subject *subject, const cf_subject *reference);

#endif
