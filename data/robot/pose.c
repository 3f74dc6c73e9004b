#include "data/robot/pose.h"

#include <math.h>
#include <string.h>

enum { MAX_POSE_WIDTH = 9 };

typedef struct {
    double position[3], rotation[3][3];
} Pose;

static double dot(const double *a, const double *b) {
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

static void normalize(double *v) {
    double length = sqrt(dot(v, v));
    for (int i = 0; i < 3; i++) v[i] /= length;
}

static void read_rot6d(double r[3][3], const double *rows) {
    memcpy(r, rows, 6 * sizeof *rows);
    normalize(r[0]);
    double along = dot(r[0], r[1]);
    for (int i = 0; i < 3; i++) r[1][i] -= along * r[0][i];
    normalize(r[1]);
    for (int i = 0; i < 3; i++)
        r[2][i] = r[0][(i + 1) % 3] * r[1][(i + 2) % 3] - r[0][(i + 2) % 3] * r[1][(i + 1) % 3];
}

/* Rodrigues' formula, with 1 - cos written so that small angles keep their digits. */
static void read_rotvec(double r[3][3], const double *v) {
    double angle = sqrt(dot(v, v));
    double sine = angle > 0 ? sin(angle) / angle : 1, half = angle > 0 ? sin(angle / 2) / angle : 0;
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++) r[i][j] = 2 * half * half * v[i] * v[j];
    for (int i = 0; i < 3; i++) {
        int j = (i + 1) % 3, k = (i + 2) % 3;
        r[i][i] += cos(angle);
        r[k][j] += sine * v[i];
        r[j][k] -= sine * v[i];
    }
}

/* Through a multiple of the quaternion, built on its largest part so that a half turn is exact. */
static void write_rotvec(double *v, const Pose *pose) {
    const double(*r)[3] = pose->rotation;
    double trace = r[0][0] + r[1][1] + r[2][2], w;
    int i = r[1][1] > r[0][0];
    if (r[2][2] > r[i][i]) i = 2;
    int j = (i + 1) % 3, k = (i + 2) % 3;
    if (trace > r[i][i]) {
        w = 1 + trace;
        v[i] = r[k][j] - r[j][k];
        v[j] = r[i][k] - r[k][i];
        v[k] = r[j][i] - r[i][j];
    } else {
        w = r[k][j] - r[j][k];
        v[i] = 1 - trace + 2 * r[i][i];
        v[j] = r[j][i] + r[i][j];
        v[k] = r[k][i] + r[i][k];
    }
    double length = sqrt(dot(v, v)), angle = copysign(2 * atan2(length, fabs(w)), w);
    for (int axis = 0; length > 0 && axis < 3; axis++) v[axis] *= angle / length;
}

static Pose pose_read(const double *values, PoseFormat format) {
    Pose pose;
    memcpy(pose.position, values, sizeof pose.position);
    (format == POSE_ROT6D ? read_rot6d : read_rotvec)(pose.rotation, values + 3);
    return pose;
}

static void pose_write(double *values, const Pose *pose, PoseFormat format) {
    memcpy(values, pose->position, sizeof pose->position);
    if (format == POSE_ROT6D)
        memcpy(values + 3, pose->rotation, 6 * sizeof *values);
    else
        write_rotvec(values + 3, pose);
}

static Pose pose_inverse(const Pose *pose) {
    Pose inverse;
    for (int i = 0; i < 3; i++) {
        for (int j = 0; j < 3; j++) inverse.rotation[i][j] = pose->rotation[j][i];
        inverse.position[i] = -dot(inverse.rotation[i], pose->position);
    }
    return inverse;
}

static Pose pose_compose(const Pose *outer, const Pose *inner) {
    Pose pose = {0};
    for (int i = 0; i < 3; i++) {
        pose.position[i] = outer->position[i] + dot(outer->rotation[i], inner->position);
        for (int j = 0; j < 3; j++)
            for (int k = 0; k < 3; k++)
                pose.rotation[i][j] += outer->rotation[i][k] * inner->rotation[k][j];
    }
    return pose;
}

static void change_frame(double *action, const float *state, PoseFormat format, int32_t width,
                         bool to_relative) {
    if (format == POSE_JOINTS) {
        for (int32_t i = 0; i < width; i++) action[i] += to_relative ? -state[i] : state[i];
        return;
    }
    assert(width <= MAX_POSE_WIDTH);
    double values[MAX_POSE_WIDTH] = {0};
    for (int32_t i = 0; i < width; i++) values[i] = state[i];
    Pose frame = pose_read(values, format), pose = pose_read(action, format);
    if (to_relative) frame = pose_inverse(&frame);
    pose = pose_compose(&frame, &pose);
    pose_write(action, &pose, format);
}

void pose_to_relative(double *action, const float *state, PoseFormat format, int32_t width) {
    change_frame(action, state, format, width, true);
}

void pose_to_absolute(double *action, const float *state, PoseFormat format, int32_t width) {
    change_frame(action, state, format, width, false);
}
