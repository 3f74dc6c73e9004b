#include "data/robot/names.h"

#include <stdio.h>
#include <string.h>

void names_add(Names *names, const char *name) {
    size_t used = strlen(names->text), room = sizeof names->text - used;
    if ((size_t)snprintf(names->text + used, room, "%s%s", used ? ", " : "", name) >= room)
        memcpy(names->text + sizeof names->text - sizeof "...", "...", sizeof "...");
}

Names names_of_list(const char *const *list) {
    Names names = {""};
    while (*list) names_add(&names, *list++);
    return names;
}

Names names_of_keys(Json *object) {
    if (!json_object_is_type(object, json_type_object) || json_object_object_length(object) == 0)
        return (Names){"none"};
    Names names = {""};
    json_object_object_foreach(object, key, value) {
        (void)value;
        names_add(&names, key);
    }
    return names;
}
