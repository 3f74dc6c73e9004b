/* What the simulator keeps for tests to read: the trace, the report, and the seal on allocation. */
#pragma once

#include "tests/cudasim/gpu/streams.h"

/* One line of the trace. `clock` is the stream's, with the operation itself counted. */
void journal_trace(int stream, const Operation *operation, const Clock *clock, int stream_count);
void journal_launch(const char *kernel, bool runs);
/* Call it once the allocation counts as used. */
void journal_allocation(const Allocation *allocation);
