/* Which episodes train and which are held out. */
#pragma once

#include "data/robot/lerobot/recording.h"
#include "data/robot/robot.h"

/* Gives each episode of the spec's data sets its role. */
bool select_episodes(Recording *recordings, const RobotSpec *spec, Error *err);
