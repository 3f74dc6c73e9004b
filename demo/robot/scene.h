/* A toy robot: an arm of two links fetches a block and drops it in a bowl. Only the camera shows
 * where the block lies. */
#pragma once

#include "data/image/image.h"

enum { SHOULDER, ELBOW, GRIPPER, JOINTS };
enum { SCENE_SIDE = 64 };

typedef enum { REACHING, GRASPING, CARRYING, RELEASING, FINISHED } Phase;

/* The table is a unit square, with y upwards. */
typedef struct {
    double x, y;
} Point;

typedef struct {
    float joints[JOINTS]; /* degrees, and how far the gripper is closed in percent */
    Point block;
    Phase phase;
} Scene;

Scene scene_start(uint64_t key);
/* Moves the joints by one frame, as a scripted operator would. */
void scene_step(Scene *scene);
void scene_draw(Image *out, const Scene *scene);
