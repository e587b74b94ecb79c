#ifndef CF_FUSION_NESTED_H
#define CF_FUSION_NESTED_H

#include "fusion/builder.h"
#include "fusion/plan.h"

/* Builds an ASSEMBLE, in which a piece that is itself one gives way to its own pieces.
 * `sole_readers` says of each piece whether it is the only reader of an ASSEMBLE. */
int cf_build_flat_assembly(cf_builder *builder, cf_fate *fates, cf_node node,
                           const bool *sole_readers);

#endif
