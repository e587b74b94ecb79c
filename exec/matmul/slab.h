/* Memory for packed weights. */
#ifndef CF_EXEC_MATMUL_SLAB_H
#define CF_EXEC_MATMUL_SLAB_H

#include "core/buffer.h"

/* As cf_buffer_new with no device, but buffers of middling size lie side by side in huge pages. A
 * decoder reads all its weights for every token, and on small pages would wait for the TLB. */
cf_buffer *cf_slab_buffer(size_t bytes);

#endif
