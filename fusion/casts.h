/* Cast elimination. A cast goes only with a proof, which rests on the `fits` of its operand. */
#ifndef CF_FUSION_CASTS_H
#define CF_FUSION_CASTS_H

#include "fusion/builder.h"
#include "fusion/plan.h"

/* Builds a cast, or whatever simpler thing gives the same bits, and notes in `fates` why the casts
 * that it bypasses may go. `sole_reader` says that nothing else reads its operand. */
int cf_build_cast(cf_builder *builder, cf_fate *fates, cf_node cast, bool sole_reader);

/* Builds a view, gather or choice of exactly widened values as the widening of that op on the
 * narrow ones. That moves fewer bytes, and brings the cast next to any that would undo it. -1
 * declines. */
int cf_build_before_cast(cf_builder *builder, cf_fate *fates, const cf_node *node);

#endif
