/* The sources are exported with the model, so they keep to the Jinja that every server runs. */
#include "data/chat/builtin.h"

#include <string.h>

#include "base/common.h"

/* A call is one JSON object with "name" and "parameters", as servers parse it for Llama 3. */
static const char llama3[] =
    "{%- macro header(role) -%}\n"
    "  {{- '<|start_header_id|>' + role + '<|end_header_id|>\\n\\n' -}}\n"
    "{%- endmacro -%}\n"
    "{{- bos_token or '' -}}\n"
    "{%- set merged = tools and messages[0].role == 'system' -%}\n"
    "{%- if tools -%}\n"
    "  {{- header('system') -}}\n"
    "  {%- if merged -%}{{- messages[0].content | trim + '\\n\\n' -}}{%- endif -%}\n"
    "  {{- 'These functions are available. To use one, reply with ' -}}\n"
    "  {{- '{\"name\": its name, \"parameters\": an object of arguments}.\\n' -}}\n"
    "  {%- for tool in tools -%}{{- '\\n' + tool | tojson -}}{%- endfor -%}\n"
    "  {{- '<|eot_id|>' -}}\n"
    "{%- endif -%}\n"
    "{%- for message in (messages[1:] if merged else messages) -%}\n"
    "  {%- set body = message.content or '' -%}\n"
    "  {%- set body = body | trim if body is string else body | tojson -%}\n"
    "  {{- header('ipython' if message.role == 'tool' else message.role) + body -}}\n"
    "  {%- for entry in message.tool_calls or [] -%}\n"
    "    {%- set use = entry.function or entry -%}\n"
    "    {%- if body or not loop.first -%}{{- '\\n' -}}{%- endif -%}\n"
    "    {{- '{\"name\": ' + use.name | tojson + ', \"parameters\": ' -}}\n"
    "    {{- (use.arguments if use.arguments is string else use.arguments | tojson) + '}' -}}\n"
    "  {%- endfor -%}\n"
    "  {{- '<|eot_id|>' -}}\n"
    "{%- endfor -%}\n"
    "{%- if add_generation_prompt -%}{{- header('assistant') -}}{%- endif -%}\n";

/* Calls and results sit in the tags that servers parse for Hermes and Qwen. */
static const char chatml[] =
    "{%- set merged = tools and messages[0].role == 'system' -%}\n"
    "{%- if tools -%}\n"
    "  {{- '<|im_start|>system\\n' -}}\n"
    "  {%- if merged -%}{{- messages[0].content + '\\n\\n' -}}{%- endif -%}\n"
    "  {{- 'These functions are available:\\n<tools>\\n' -}}\n"
    "  {%- for tool in tools -%}{{- tool | tojson + '\\n' -}}{%- endfor -%}\n"
    "  {{- '</tools>\\nTo use one, reply with\\n<tool_call>\\n' -}}\n"
    "  {{- '{\"name\": its name, \"arguments\": an object}\\n</tool_call><|im_end|>\\n' -}}\n"
    "{%- endif -%}\n"
    "{%- for message in (messages[1:] if merged else messages) -%}\n"
    "  {%- set body = message.content or '' -%}\n"
    "  {%- set body = body if body is string else body | tojson -%}\n"
    "  {%- if message.role == 'tool' -%}\n"
    "    {{- '<|im_start|>tool\\n<tool_response>\\n' + body + '\\n</tool_response>' -}}\n"
    "  {%- else -%}\n"
    "    {{- '<|im_start|>' + message.role + '\\n' + body -}}\n"
    "  {%- endif -%}\n"
    "  {%- for entry in message.tool_calls or [] -%}\n"
    "    {%- set use = entry.function or entry -%}\n"
    "    {%- if body or not loop.first -%}{{- '\\n' -}}{%- endif -%}\n"
    "    {{- '<tool_call>\\n{\"name\": ' + use.name | tojson + ', \"arguments\": ' -}}\n"
    "    {{- use.arguments if use.arguments is string else use.arguments | tojson -}}\n"
    "    {{- '}\\n</tool_call>' -}}\n"
    "  {%- endfor -%}\n"
    "  {{- '<|im_end|>\\n' -}}\n"
    "{%- endfor -%}\n"
    "{%- if add_generation_prompt -%}{{- '<|im_start|>assistant\\n' -}}{%- endif -%}\n";

static const BuiltinTemplate builtins[] = {
    {"llama3", llama3, {"<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"}},
    {"chatml", chatml, {"<|im_start|>", "<|im_end|>"}},
};

const BuiltinTemplate *builtin_template(const char *name) {
    for (size_t i = 0; i < COUNT_OF(builtins); i++)
        if (strcmp(name, builtins[i].name) == 0) return &builtins[i];
    return NULL;
}
