#include "demo/robot/scene.h"

#include <math.h>
#include <string.h>

#include "base/random.h"

#define LINK_LENGTH 0.4
#define DEGREE (M_PI / 180)
#define TOP_SPEED 4.0      /* degrees a frame */
#define GRIPPER_SPEED 25.0 /* percent a frame */

static const Point base = {0.5, 0.05}, bowl = {0.5, 0.4};

static Point along(Point from, double degrees) {
    return (Point){from.x + LINK_LENGTH * cos(degrees * DEGREE),
                   from.y + LINK_LENGTH * sin(degrees * DEGREE)};
}

static Point elbow_of(const Scene *scene) {
    return along(base, scene->joints[SHOULDER]);
}

static Point hand_of(const Scene *scene) {
    return along(elbow_of(scene), scene->joints[SHOULDER] + scene->joints[ELBOW]);
}

Scene scene_start(uint64_t key) {
    return (Scene){.joints = {20 + 60 * random_unit(key, 0), 50 + 60 * random_unit(key, 1), 0},
                   .block = {(random_at(key, 2) % 2 ? 0.15 : 0.8) + 0.05 * random_unit(key, 3),
                             0.65 + 0.05 * random_unit(key, 4)}};
}

/* ---- The operator. Each move is true once it is over. ---- */

static bool move_hand(Scene *scene, Point goal) {
    double dx = goal.x - base.x, dy = goal.y - base.y;
    double half_bend = acos(hypot(dx, dy) / (2 * LINK_LENGTH)) / DEGREE;
    double shoulder = atan2(dy, dx) / DEGREE - half_bend - scene->joints[SHOULDER];
    double elbow = 2 * half_bend - scene->joints[ELBOW], distance = hypot(shoulder, elbow);
    double share = fmin(0.4, TOP_SPEED / distance);
    scene->joints[SHOULDER] += share * shoulder;
    scene->joints[ELBOW] += share * elbow;
    return distance < 2;
}

static bool move_gripper(Scene *scene, float goal) {
    float *gripper = &scene->joints[GRIPPER];
    *gripper += fmax(-GRIPPER_SPEED, fmin(GRIPPER_SPEED, goal - *gripper));
    return *gripper == goal;
}

void scene_step(Scene *scene) {
    switch (scene->phase) {
    case REACHING: scene->phase += move_hand(scene, scene->block); break;
    case GRASPING: scene->phase += move_gripper(scene, 100); break;
    case CARRYING:
        scene->phase += move_hand(scene, bowl);
        scene->block = hand_of(scene);
        break;
    case RELEASING: scene->phase += move_gripper(scene, 0); break;
    case FINISHED: break;
    }
}

/* ---- The camera ---- */

/* A line with round ends and soft edges. */
static void stroke(Image *image, Point from, Point to, double radius, uint32_t colour) {
    double dx = to.x - from.x, dy = to.y - from.y, squared_length = fmax(dx * dx + dy * dy, 1e-9);
    for (int row = 0; row < SCENE_SIDE; row++) {
        for (int column = 0; column < SCENE_SIDE; column++) {
            double x = (column + 0.5) / SCENE_SIDE - from.x;
            double y = 1 - (row + 0.5) / SCENE_SIDE - from.y;
            double part = fmax(0, fmin(1, (x * dx + y * dy) / squared_length));
            double cover = (radius - hypot(x - part * dx, y - part * dy)) * SCENE_SIDE + 0.5;
            uint8_t *pixel = image_row(image, row) + 3 * column;
            for (int c = 0; c < 3 && cover > 0; c++)
                pixel[c] +=
                    lround(fmin(cover, 1) * ((int)(colour >> (16 - 8 * c) & 255) - pixel[c]));
        }
    }
}

void scene_draw(Image *out, const Scene *scene) {
    Point elbow = elbow_of(scene), hand = hand_of(scene);
    image_set_size(out, SCENE_SIDE, SCENE_SIDE);
    memset(out->pixels, 0xd8, image_bytes(out));
    stroke(out, bowl, bowl, 0.11, 0xf0c020);
    stroke(out, scene->block, scene->block, 0.09, 0xd02020);
    stroke(out, base, elbow, 0.03, 0x305080);
    stroke(out, elbow, hand, 0.025, 0x4070b0);
    stroke(out, hand, hand, 0.06 - 0.0003 * scene->joints[GRIPPER], 0x202020);
}
