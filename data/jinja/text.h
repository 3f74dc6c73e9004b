/* Python's view of a string: code points, white space and case. Malformed UTF-8 is carried along
 * unharmed, and is never read past its end. */
#pragma once

#include "data/jinja/run.h"

#define NOT_FOUND SIZE_MAX

typedef enum { STRIP_LEFT = 1, STRIP_RIGHT = 2, STRIP_BOTH = 3 } StripSides;
typedef enum { CASE_LOWER, CASE_UPPER, CASE_CAPITALIZE, CASE_TITLE, CASE_SWAP, CASE_FOLD } Casing;

/* Each reads one code point and moves `*at` past it. */
int32_t py_next_char(Str text, size_t *at);
int32_t py_previous_char(Str text, size_t *at);
void py_build_char(Builder *out, int32_t c);

int64_t py_char_count(Str text);
size_t py_char_offset(Str text, int64_t index); /* the length if there are fewer */

bool py_is_space(int32_t c);
bool py_is_alpha(int32_t c);
bool py_is_alnum(int32_t c);
bool py_is_lower(int32_t c);
bool py_is_upper(int32_t c);
bool py_is_cased(int32_t c);
bool py_is_printable(int32_t c);
int py_decimal_value(int32_t c); /* -1 unless it is a decimal digit of some script */

size_t py_find(Str text, Str part, size_t from);
size_t py_find_last(Run *run, Str text, Str part);
Str py_strip_space(Str text, StripSides sides);
Str py_strip_chars(Run *run, Str text, Str chars, StripSides sides);
Str py_replace(Run *run, Str text, Str old, Str replacement, int64_t limit /* < 0: all */);
Str py_recase(Run *run, Str text, Casing casing);
/* Takes the first line off `*rest`, which is not empty. */
Str py_take_line(Str *rest, bool keep_end);
Str py_escape_html(Run *run, Str text);
