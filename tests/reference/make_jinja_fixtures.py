"""Writes tests/fixtures/jinja: what Jinja2 makes of written, random and chat templates."""

from pathlib import Path
from random import Random

from jinja_reference import CaseWriter
from random_chats import chat_variables
from random_templates import VARIABLES, random_template

OUT = Path("tests/fixtures/jinja")

# What the random templates do not reach.
RENDERED = [
    "",
    "one newline at the end goes\n\n",
    "{{ strftime_now('%d %b %Y, %H:%M:%S %A %B %j %%') }}",
    "{% for k, v in d.items() %}{{ k }}={{ v|tojson }}{{ ',' if not loop.last }}{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy'), (2, [3, 4])] %}{{ a }}{{ b }}{{ c }}{% endfor %}",
    "{% for r in rows[::-1] %}{% for w in words[:2] %}{{ loop.index }}{% endfor %}{% endfor %}",
    "{% for x in [1, [2, [3]], 4] recursive %}"
    "{{ loop(x) if x is iterable else x ~ '@' ~ loop.depth }} {% endfor %}",
    "{% macro f(k) %}{{ k }}{{ f(k - 1) if k }}{% endmacro %}{{ f(5) }}",
    "{% macro f(a, b=2) %}{{ a }}{{ b }}{% endmacro %}{{ f(*nums[:2]) }}{{ f(**{'a': n}) }}",
    "{% set j = joiner('|') %}{% for w in words %}{{ j() }}{{ w }}{% endfor %}",
    "{% set ns = namespace(a=[]) %}{% for w in words %}{% set ns.a = ns.a + [w] %}{% endfor %}"
    "{{ ns.a }}",
    "{% for w in words %}é{% generation %}{{ w }}😀{% endgeneration %}{% endfor %}",
    "{{ '<' + (t|safe) }}{{ (t|tojson) + '<' }}{{ t|e|e }}",
    "{{ '<think>a</think>\\nb'.split('</think>')[-1].lstrip('\\n') }}",
    "{{ range(100000)|length }}",
    "{{ raise_exception('unreached') if false }}{% if false %}{{ n|no_such_filter }}{% endif %}",
]
REFUSED = [
    "{{ raise_exception('Roles must alternate: ' ~ n) }}",
    "{{ missing.x }}",
    "{{ s + none_ }}",
    "{{ words.append(1) }}",
    "{{ d.update(a=1) }}",
    "{{ range(100001) }}",
    "{{ n|no_such_filter }}",
    "{% set n.x = 1 %}",
    "{% for a, b in [[1]] %}{% endfor %}",
    "{% break %}",
    "{% if n %}",
    "{% endif %}",
    "{{ 'open }}",
    "{{ (1] }}",
    "{# open",
]


def main() -> None:
    OUT.mkdir(exist_ok=True)
    rng = Random("fixtures")
    with (OUT / "written.jsonl").open("w", encoding="utf-8") as file:
        writer = CaseWriter(file)
        for template in RENDERED + REFUSED:
            assert writer.add("written", template, VARIABLES) == (template in RENDERED), template
        templates = {p.stem: p.read_text() for p in sorted(OUT.parent.glob("chat/*.jinja"))}
        for _ in range(6):
            variables = chat_variables(rng)
            for name, template in templates.items():
                writer.add(name, template, variables)
    with (OUT / "random.jsonl").open("w", encoding="utf-8") as file:
        writer = CaseWriter(file)
        for _ in range(700):
            writer.add("random", random_template(rng), VARIABLES, may_refuse=True)


if __name__ == "__main__":
    main()
