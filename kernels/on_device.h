/* Any call to a GPU may spin until its queue moves, which the watchdog must not take for work. */
#pragma once

#include "base/watchdog.h"

#define ON_DEVICE(dev, call) WAITING((dev)->info.kind == DEVICE_CUDA ? WAIT_GPU : WAIT_NONE, call)
