/* transformers' tojson filter, which is Python's json.dumps. */
#include <math.h>

#include "data/jinja/builtins.h"
#include "data/jinja/text.h"

typedef struct {
    Builder out;
    bool ascii_only, sort_keys, indented;
    Str indent, comma, colon;
    int level;
} JsonWriter;

static void write_escape(Builder *out, int32_t c) {
    static const char plain[] = "\"\\\n\r\t\b\f", escaped[] = "\"\\nrtbf";
    const char *short_form = c > 0 && c < 0x80 ? strchr(plain, c) : NULL;
    if (short_form)
        build(out, (Str){(char[]){'\\', escaped[short_form - plain]}, 2});
    else if (c < 0x10000)
        jinja_build_format(out, "\\u%04x", c);
    else
        jinja_build_format(out, "\\u%04x\\u%04x", 0xd800 + ((c - 0x10000) >> 10),
                           0xdc00 + (c & 0x3ff));
}

static void write_string(JsonWriter *writer, Str text) {
    Builder *out = &writer->out;
    unsigned last_plain = writer->ascii_only ? '~' : 0xff;
    size_t written = 0;
    build_byte(out, '"');
    for (size_t at = 0; at < text.length;) {
        uint8_t byte = (uint8_t)text.bytes[at];
        if (byte >= ' ' && byte <= last_plain && byte != '"' && byte != '\\') {
            at++;
            continue;
        }
        build(out, str_part(text, written, at));
        write_escape(out, py_next_char(text, &at));
        written = at;
    }
    build(out, str_from(text, written));
    build_byte(out, '"');
}

static void write_scalar(Builder *out, Value value) {
    if (value.kind == VALUE_NONE)
        build(out, STR("null"));
    else if (value.kind == VALUE_BOOL)
        build(out, value.integer ? STR("true") : STR("false"));
    else if (value.kind == VALUE_FLOAT && !isfinite(value.real))
        build(out, isnan(value.real) ? STR("NaN")
                   : value.real < 0  ? STR("-Infinity")
                                     : STR("Infinity"));
    else if (is_number(value))
        py_build_repr(out, value);
    else
        py_wrong_type(out->run, value, "something that JSON can hold");
}

static void write_key(JsonWriter *writer, Value key) {
    if (key.kind == VALUE_STRING) {
        write_string(writer, text_of(key));
    } else {
        build_byte(&writer->out, '"');
        write_scalar(&writer->out, key);
        build_byte(&writer->out, '"');
    }
    build(&writer->out, writer->colon);
}

static void break_line(JsonWriter *writer) {
    if (!writer->indented) return;
    build_byte(&writer->out, '\n');
    jinja_build_repeat(&writer->out, writer->indent, writer->level);
}

static void write_value(JsonWriter *writer, Value value);

static void write_container(JsonWriter *writer, Value value) {
    bool is_dict = value.kind == VALUE_DICT;
    if (is_dict && writer->sort_keys) value = jinja_sort_by_key(writer->out.run, value);
    build_byte(&writer->out, is_dict ? '{' : '[');
    writer->level++;
    for (size_t i = 0; i < value.length; i++) {
        if (i) build(&writer->out, writer->comma);
        break_line(writer);
        if (is_dict) write_key(writer, value.entries[i].key);
        write_value(writer, is_dict ? value.entries[i].value : value.items[i]);
    }
    writer->level--;
    if (value.length) break_line(writer);
    build_byte(&writer->out, is_dict ? '}' : ']');
}

static void write_value(JsonWriter *writer, Value value) {
    run_enter(writer->out.run);
    if (value.kind == VALUE_STRING)
        write_string(writer, text_of(value));
    else if (value.kind == VALUE_DICT || value.kind == VALUE_LIST || value.kind == VALUE_TUPLE)
        write_container(writer, value);
    else
        write_scalar(&writer->out, value);
    run_leave(writer->out.run);
}

Value jinja_to_json(Run *run, Value self, const Value *args) {
    Value indent = args[1], separators = args[2];
    JsonWriter writer = {.out = {.run = run},
                         .ascii_only = py_truth(args[0]),
                         .sort_keys = py_truth(args[3]),
                         .indented = is_given(indent) && self.kind != VALUE_STRING,
                         .comma = is_given(indent) ? STR(",") : STR(", "),
                         .colon = STR(": ")};
    if (writer.indented) writer.indent = jinja_indentation(run, indent);
    if (is_given(separators)) {
        separators = py_list(run, separators);
        if (separators.length != 2) jinja_fail(run, "tojson takes a pair of separators");
        writer.comma = py_expect_string(run, separators.items[0]);
        writer.colon = py_expect_string(run, separators.items[1]);
    }
    write_value(&writer, self);
    return string_value(built(&writer.out));
}
