/* Makes pinned memory behave as if every operation ran as late as it may.
 *
 * The device works on its own copy of the bytes. Until the host has waited for an operation, what
 * that operation wrote reads as poison on the host, and a change by the host to anything that it
 * used is a fault. */
#pragma once

#include "tests/cudasim/gpu/memory.h"

/* Brings the device's copy up to date, before an operation. */
void pinned_fetch(Allocation *allocation, size_t offset, size_t bytes);
void pinned_hold(Allocation *allocation, size_t offset, size_t bytes, Access access);
/* The host has waited for the operation that held these bytes. */
void pinned_release(Allocation *allocation, size_t offset, size_t bytes, Access access,
                    const char *operation);
