/* What can be said of a robot's samples without opening its data. */
#pragma once

#include "data/robot/robot.h"

/* Whether the model has the processor files and the tokenizer that reading any data takes. */
bool robot_check_model_files(const char *model_dir, const char *backbone_path, Error *err);
/* A sample's images by the modality config, or 0 if there is none. The model's files may be absent.
 */
bool robot_count_images(int32_t *images, const RobotSpec *spec, Error *err);
