#include "data/robot/lerobot/features.h"

#include <string.h>

bool feature_is_camera(const Json *feature) {
    const char *dtype = json_get_string(feature, "dtype", "");
    return strcmp(dtype, "video") == 0 || strcmp(dtype, "image") == 0;
}

bool feature_is_float(const Json *feature) {
    return strstr(json_get_string(feature, "dtype", ""), "float") != NULL;
}

int64_t feature_width(const Json *feature) {
    Json *shape = json_get(feature, "shape");
    int64_t width = json_length(shape) > 0;
    for (size_t i = 0; i < json_length(shape); i++) {
        width *= json_object_get_int(json_object_array_get_idx(shape, i));
        if (width < 0 || width > INT32_MAX) return 0;
    }
    return width;
}

/* Names come as a list, as [list], or as {"motors": list}. */
const char *feature_joint_name(const Json *feature, int64_t joint) {
    Json *names = json_get(feature, "names");
    if (json_object_is_type(names, json_type_object) && json_object_object_length(names) == 1) {
        struct json_object_iterator only = json_object_iter_begin(names);
        names = json_object_iter_peek_value(&only);
    }
    if (json_length(names) == 1 && json_length(json_object_array_get_idx(names, 0)))
        names = json_object_array_get_idx(names, 0);
    int64_t width = feature_width(feature);
    if (joint >= width || (int64_t)json_length(names) != width) return NULL;
    Json *name = json_object_array_get_idx(names, (size_t)joint);
    return json_object_is_type(name, json_type_string) ? json_object_get_string(name) : NULL;
}
