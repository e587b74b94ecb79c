/* How much arithmetic a step does. The count depends on the plan alone, and so on no CPU. */
#ifndef CF_DUMP_ARITHMETIC_H
#define CF_DUMP_ARITHMETIC_H

#include "fusion/plan.h"

/* A multiply-add of a product or a convolution counts 2, and any other op 1 for each element that
 * it is applied to, however many instructions that takes. Moving values counts nothing. A loop
 * counts its body for each iteration, or once if it ends on a condition. At most 10^18. */
int64_t cf_step_arithmetic(const cf_plan *plan, const cf_step *step);

#endif
