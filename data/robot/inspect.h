/* Checks for a person to look at before a long run. */
#pragma once

#include "base/alloc.h"
#include "data/robot/robot.h"

/* Writes a PNG of the first training samples' images, exactly as the model gets them. */
bool robot_contact_sheet(const Robot *robot, const char *path, int samples, ThreadPool *pool,
                         Error *err);

/* Appends a sentence for each constant joint, frozen or undecodable stretch of video, and episode
 * whose lengths disagree. It decodes all the video. False if training would stop at one. */
bool robot_audit(Strings *findings, const Robot *robot, ThreadPool *pool);
