#include "data/robot/config/embodiments.h"

#include <string.h>

#include "data/robot/config/modality.h"

/* Keys are separated by spaces. */
typedef struct {
    const char *tag;
    int id;
    int horizon; /* 0 if only the released checkpoint has its config */
    const char *video, *state, *action, *language;
    const char *mean_std;
    const char *relative_to; /* for each action its state, = for the same key, or - for none */
} Embodiment;

#define XYZ_RPY "x y z roll pitch yaw"

static const Embodiment embodiments[] = {
    {.tag = "robocasa_panda_omron", .id = 13},
    {.tag = "gr1", .id = 20},
    {.tag = "behavior_r1_pro",
     .id = 24,
     .horizon = 32,
     .video = "observation.images.rgb.head_256_256 observation.images.rgb.left_wrist_256_256 "
              "observation.images.rgb.right_wrist_256_256",
     .state = "robot_pos robot_ori_cos robot_ori_sin robot_2d_ori robot_2d_ori_cos "
              "robot_2d_ori_sin robot_lin_vel robot_ang_vel arm_left_qpos arm_left_qpos_sin "
              "arm_left_qpos_cos eef_left_pos eef_left_quat gripper_left_qpos arm_right_qpos "
              "arm_right_qpos_sin arm_right_qpos_cos eef_right_pos eef_right_quat "
              "gripper_right_qpos trunk_qpos",
     .action = "base torso left_arm left_gripper right_arm right_gripper",
     .relative_to = "- trunk_qpos arm_left_qpos - arm_right_qpos -",
     .language = "annotation.human.coarse_action"},
    {.tag = "unitree_g1",
     .id = 8,
     .horizon = 30,
     .video = "ego_view",
     .state = "left_leg right_leg waist left_arm right_arm left_hand right_hand",
     .action = "left_arm right_arm left_hand right_hand waist base_height_command navigate_command",
     .relative_to = "= = - - - - -",
     .language = "annotation.human.task_description"},
    {.tag = "libero_panda",
     .id = 2,
     .horizon = 16,
     .video = "image wrist_image",
     .state = XYZ_RPY " gripper",
     .action = XYZ_RPY " gripper",
     .language = "annotation.human.action.task_description"},
    {.tag = "oxe_google",
     .id = 0,
     .horizon = 8,
     .video = "image",
     .state = "x y z rx ry rz rw gripper",
     .action = XYZ_RPY " gripper",
     .mean_std = XYZ_RPY,
     .language = "annotation.human.action.task_description"},
    {.tag = "oxe_widowx",
     .id = 1,
     .horizon = 8,
     .video = "image_0",
     .state = XYZ_RPY " pad gripper",
     .action = XYZ_RPY " gripper",
     .mean_std = XYZ_RPY,
     .language = "annotation.human.action.task_description"},
    {.tag = "oxe_droid",
     .id = 16,
     .horizon = 32,
     .video = "exterior_image_1_left wrist_image_left",
     .state = "joint_position gripper_position",
     .action = "joint_position gripper_position",
     .relative_to = "= -",
     .language = "annotation.language.language_instruction"},
    {.tag = "new_embodiment", .id = 10},
};

void embodiments_add_ids(Json *ids) {
    for (size_t i = 0; i < COUNT_OF(embodiments); i++)
        if (!json_get(ids, embodiments[i].tag))
            json_set_int(ids, embodiments[i].tag, embodiments[i].id);
}

static Json *words(const char *text) {
    Json *list = json_object_new_array();
    while (*text) {
        size_t length = strcspn(text, " ");
        json_object_array_add(list, json_object_new_string_len(text, (int)length));
        text += length + (text[length] == ' ');
    }
    return list;
}

static Json *action_configs(const char *relative_to) {
    Json *entries = words(relative_to);
    for (size_t i = 0; i < json_length(entries); i++) {
        const char *state = json_object_get_string(json_object_array_get_idx(entries, i));
        Json *entry = modality_action_json(*state != '-', strchr("-=", *state) ? NULL : state);
        json_object_array_put_idx(entries, i, entry);
    }
    return entries;
}

Json *embodiment_config(const char *tag) {
    for (const Embodiment *e = embodiments; e < embodiments + COUNT_OF(embodiments); e++) {
        if (!e->horizon || strcmp(e->tag, tag) != 0) continue;
        Json *config = json_object_new_object(),
             *action = modality_json(e->horizon, words(e->action));
        if (e->mean_std) json_set(action, "mean_std_embedding_keys", words(e->mean_std));
        if (e->relative_to) json_set(action, "action_configs", action_configs(e->relative_to));
        json_set(config, "video", modality_json(1, words(e->video)));
        json_set(config, "state", modality_json(1, words(e->state)));
        json_set(config, "action", action);
        json_set(config, "language", modality_json(1, words(e->language)));
        return config;
    }
    return NULL;
}
