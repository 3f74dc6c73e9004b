#pragma once

#include "engine/job.h"

/* What `finetune data` does for robot data: prints samples, draws the contact sheet, and audits. */
bool robot_show(const Job *job, Error *err);
