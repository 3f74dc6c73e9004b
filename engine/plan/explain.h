/* A plan in words: what was chosen and why, or what would make a run fit. */
#pragma once

#include "engine/plan/plan.h"

/* "ZeRO stage 1 within each host; offload of optimizer; ..." The caller frees it. */
char *explain_layout(const Model *model, const Layout *layout);
/* "12.0 GiB (weights 3.0 GiB, ...)" */
char *explain_memory(MemoryUse use, bool on_host);
/* The alternatives to a chosen layout, and what spoke against each. */
Strings explain_choice(const Model *model, const Layout *layout, const PlanRequest *request);

/* Changes that would each make the run fit; all have been tried. */
Strings explain_cures(const Model *model, const PlanRequest *request);
/* Refuses the run with its need and the cures. `nearest` is plan_choose's layout. */
bool explain_refusal(const Model *model, const Layout *nearest, const PlanRequest *request,
                     Error *err);

extern const char *const pool_names[POOL_COUNT];
extern const char *const offload_names[3]; /* by bit */
