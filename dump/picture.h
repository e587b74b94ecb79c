/* What the drawn formats show of a report. A node of the user's is one box, however many primitives
 * it was recorded as, and constants have none. */
#ifndef CF_DUMP_PICTURE_H
#define CF_DUMP_PICTURE_H

#include "dump/report.h"

/* {"recorded": boxes, "planned": boxes}, or NULL if memory ran out. A box comes after those that it
 * reads, and a kernel's boxes are adjacent. Each has:
 *   label, type, work   Its words: the user's name, its result's type, and its ops.
 *   tone                "leaf", "op", "gone", or a cast's fate.
 *   nodes, constants    Ids in the report's list: what it holds, with the result last, and what it
 *                       reads that is not drawn.
 *   from                The positions of the boxes that it reads.
 *   kernel, output      Present if it is in one, or is one. */
json_t *cf_picture_new(const json_t *report);

#endif
