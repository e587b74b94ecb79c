/* Strings never enter a kernel. A tensor of them is always evaluated, and every op on it runs at
 * once on the host. The caller has checked the shapes. */
#ifndef CF_OPS_STRINGS_H
#define CF_OPS_STRINGS_H

#include "ops/compose.h"

cf_tensor *cf_strings_view(cf_tensor *x, const cf_region *region);
cf_tensor *cf_strings_assemble(const cf_part *parts, size_t count, cf_dims shape);
cf_tensor *cf_strings_where(cf_tensor *condition, cf_tensor *a, cf_tensor *b, cf_dims shape);
cf_tensor *cf_strings_compare(cf_tensor *a, cf_tensor *b, cf_dims shape, bool equal);

/* Runs a GATHER or a SCATTER in place of recording it. */
cf_tensor *cf_strings_index(const cf_recipe *recipe);

/* Casts from and to strings. */
cf_tensor *cf_strings_parse(cf_tensor *x, cf_dtype to, cf_cast_mode mode, cf_rounding rounding);
cf_tensor *cf_strings_format(cf_tensor *x);

#endif
