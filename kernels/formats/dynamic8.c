#include "kernels/formats/dynamic8.h"

#include <pthread.h>

static float signed_values[DYNAMIC8_CODES], unsigned_values[DYNAMIC8_CODES];

static void fill_tables(void) {
    for (int code = 0; code < DYNAMIC8_CODES; code++) {
        signed_values[code] = dynamic8_value(DYNAMIC8_SIGNED, code);
        unsigned_values[code] = dynamic8_value(DYNAMIC8_UNSIGNED, code);
    }
}

const float *dynamic8_values(Dynamic8 map) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);
    return map == DYNAMIC8_SIGNED ? signed_values : unsigned_values;
}

uint8_t dynamic8_nearest(const float *values, float x) {
    int code = 0;
    for (int step = DYNAMIC8_CODES / 2; step > 0; step /= 2)
        code += x > (values[code + step - 1] + values[code + step]) / 2 ? step : 0;
    return (uint8_t)code;
}
