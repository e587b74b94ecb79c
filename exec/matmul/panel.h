/* A panel, as the files that are built for each instruction set see it. */
#ifndef CF_EXEC_MATMUL_PANEL_H
#define CF_EXEC_MATMUL_PANEL_H

#include "exec/matmul/kernels.h"
#include "exec/vector.h"

/* A tile's sums, a panel's line and one element of the left operand must fit the registers. */
#define PANEL_VECTORS (VECTOR_REGISTERS / 8)
enum { PANEL_BYTES = PANEL_VECTORS * VECTOR_BYTES };

#endif
