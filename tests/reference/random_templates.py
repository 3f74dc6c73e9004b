"""Seeded random expressions and templates, over the variables in VARIABLES.

Each grammar maps a kind to its forms, in which <kind> stands for another draw. Most draws are well
typed, so that most templates render; a few are not, so that errors are compared too.
"""

import re
from random import Random
from typing import Any

VARIABLES: dict[str, Any] = {
    "s": " Hello, wide wörld\n",
    "t": "ΟΔΟΣ ß ǆ İ\u3000'q' \"d\" <&>\0\x7f\u2028😀",
    "n": 3,
    "f": 2.5,
    "none_": None,
    "words": ["b", "A", "a", "", "Ćc"],
    "nums": [3, -1, 2.5, 0, True],
    "d": {"k": 1, "B": [1, {"x": None}], "items": "é", "pop": 2, "a": 1e-7},
    "rows": [
        {"role": "user", "n": 2, "f": {"name": "z"}},
        {"role": "Tool", "n": 1},
        {"role": "user", "n": 0, "f": {"name": "a"}},
    ],
    "y": "global",
}

EXPRESSIONS = {
    "any": "<str> ; <str> ; <int> ; <float> ; <bool> ; <list> ; <dict> ; <odd>",
    "odd": """none_ ; missing ; d.missing ; d.pop ; d['pop'] ; rows[9] ; none_.x ; s.x ; n[0] ;
        (<any>,) ; () ; (<any>, <any>) ; (<any> if <bool>) ; (<any> or <any>) ; (<any> and <any>) ;
        <lazy>|first ; <list>|last ; <list>[<int>] ; <dict>[<key>] ; <dict>.get(<key>) ;
        <dict>.get(<key>, <any>) ; <any>|default(<any>) ; <any>|d(<any>, true) ; d.B.1.x ;
        <dict>.keys() ; <dict>.values() ; <dict>.items() ; <str>.partition(<part>) ;
        <str>.rpartition(<part>) ; <strs>|min ; <strs>|max(true) ; rows|max(attribute='n') ;
        namespace(a=<any>) ; namespace(<dict>).k ; <any>|attr('k') ; 12345678901234567890123""",
    "key": "'k' ; 'B' ; 'a' ; 'z' ; 1 ; 1.0 ; true ; none ; (1, 2)",
    "part": "' ' ; 'l' ; 'o' ; ', ' ; 'ö' ; '' ; 'Σ' ; '\\n' ; 'a' ; '😀' ; ' H'",
    "small": "0 ; 1 ; 2 ; 3 ; 7 ; -1 ; -2 ; -5 ; n ; 30",
    "bound": "<small> ; <small> ; none",
    "str": """s ; t ; <part> ; 'a b  c' ; "it's-a(test" ; 'x\\r\\ny\\n\\n\\x0bz' ; '12' ;
        ' -1_0.5e1 ' ; '\\u00e9\\101\\q' 'b' ; (<str> + <str>) ; (<any> ~ <any>) ;
        (<str> * <small>) ; <any>|string ;
        <str>[<bound>:<bound>] ; <str>[<bound>:<bound>:<bound>] ; <str>[::-1] ; <str>[<small>] ;
        <str>.<recase>() ; <any>|<textfilter> ; <str>|trim(<part>) ; <str>.<strip>() ;
        <str>.<strip>(<str>) ; <str>.replace(<part>, <str>) ; <str>.replace(<part>, '_', <small>) ;
        <any>|replace(<part>, <any>, <bound>) ; <part>.join(<strs>) ; <lazy>|join(<part>) ;
        rows|join('/', attribute='f.name') ; <any>|tojson ; <any>|tojson(<json>) ;
        <dict>|tojson(<json>) ; <str>|indent ; <str>|indent(<small>, <flag>, <flag>) ;
        <str>|indent('> ', blank=true) ; <str>|truncate(9, <flag>, '…', <bound>) ; <str>|reverse ;
        <any>|center(<small>) ; <str>.<pad>(<small>) ; <str>.center(31, 'é') ;
        <str>.removeprefix(<part>) ; <str>.removesuffix(<part>) ; ('%s|%r' % (<any>, <any>)) ;
        ('<percent>' % <number>) ; ('%-6.2s|%%' % <any>) ; ('%(k)s' % <dict>) ;
        '%s=%5s'|format(<any>, <any>) ; '%(a)r'|format(a=<any>) ;
        '{} {{{!r}}}'.format(<any>, <any>) ;
        '{1}{a[k]}{0.B}'.format(d, <any>, a=<dict>) ; '{:<numspec>}'.format(<number>) ;
        '{:<textspec>}'.format(<str>)""",
    "recase": "lower ; upper ; title ; capitalize ; swapcase ; casefold",
    "textfilter": "trim ; lower ; upper ; title ; capitalize ; safe ; e ; forceescape",
    "strip": "strip ; lstrip ; rstrip",
    "split": "split ; rsplit",
    "pad": "ljust ; rjust ; center ; zfill",
    "flag": "true ; false",
    "json": """indent=2 ; indent=0 ; indent='\\t' ; true ; sort_keys=true ; separators=(',', ':') ;
        ensure_ascii=true, indent=1, separators=[' ,', '=']""",
    "percent": "%d ; %5d ; %-5d| ; %+05d ; % .3d ; %#x ; %X ; %o ; %f ; %.2f ; %08.1f ; %e ; %G",
    "numspec": "d ; 5 ; 05 ; *^+9 ; , ; _d ; #b ; #X ; .2f ; 012.3e ; ,.1f ; .0% ; g ; =+8",
    "textspec": "s ; 9 ; >9 ; é^30 ; .3 ; 08.2s",
    "number": "<int> ; <float>",
    "int": """<small> ; <small> ; 1_000 ; 0x1F ; 0b11 ; 1234567 ; (<int> <op> <int>) ; (-<int>) ;
        (n ** <small>) ; (<int> <op> <int> <op> <int>) ; <list>|length ; <any>|count ; <any>|int ;
        <str>|int(-1, 16) ; <int>|abs ; <str>.<search>(<part>) ; <str>|wordcount ; (+<bool>) ;
        <str>.<search>(<part>, <bound>, <bound>) ; <list>.count(<any>) ; nums.index(<small>) ;
        rows|sum(attribute='n', start=<int>) ; <int>|round""",
    "op": "+ ; - ; * ; // ; %",
    "search": "find ; rfind ; count ; index",
    "float": """f ; 0.1 ; 1e16 ; 1.5e-5 ; 0.0 ; 2.675 ; 1e22 ; (<number> / <number>) ; (-<float>) ;
        (<float> <op> <number>) ; (f ** <number>) ; <any>|float ; <float>|round(<bound>) ;
        <number>|round(1, 'ceil') ; <number>|round(method='floor') ; <float>|abs ; nums|sum""",
    "bool": """true ; False ; (not <any>) ; (<any> == <any>) ; (<any> != <any>) ;
        (<number> <order> <number> <order> <number>) ; (<str> <order> <str>) ; (<part> in <str>) ;
        (<list> <order> <list>) ; (<any> in <lazy>) ; (<key> not in <dict>) ; (<any> is <test>) ;
        (<any> is not <test>) ; (<odd> is <test>) ; (<lazy> is <test>) ; (<int> is <numtest>) ;
        <str>.startswith(<part>) ; <str>.endswith((<part>, <part>), <bound>, <bound>) ;
        <str>.<class>() ; (not <bool> and <bool> or <bool>) ; (true if <lazy> else false)""",
    "order": "< ; <= ; > ; >= ; ==",
    "test": """defined ; undefined ; none ; string ; number ; integer ; float ; boolean ; mapping ;
        iterable ; sequence ; callable ; true ; false ; lower ; upper ; escaped ; sameas false""",
    "numtest": "odd ; even ; divisibleby 3 ; gt(1) ; le 2 ; in nums ; ne n ; eq(n)",
    "class": "isspace ; isalpha ; isalnum ; isdigit ; isdecimal ; islower ; isupper ; isascii",
    "strs": """words ; [<str>, <str>] ; <str>.split() ; <str>.<split>(<part>) ; <str>|list ;
        <str>.<split>(<part>, <small>) ; <str>.<split>(maxsplit=<small>) ; <str>.splitlines() ;
        <str>.splitlines(true) ; <strs>|sort ; <strs>|sort(<flag>, <flag>)""",
    "list": """nums ; rows ; [] ; <strs> ; <strs> ; [<any>, <any>,] ; (<list> + <list>) ;
        (<small> * <list>) ; <list>[<bound>:<bound>:<bound>] ; <list>[1:] ; <lazy>|list ;
        <lazy>|list ; <dict>|dictsort ; <dict>|dictsort(true, reverse=true) ; nums|sort ;
        rows|sort(attribute='role,n') ; rows|sort(true, attribute='role')""",
    "lazy": """<list> ; <dict> ; <dict>|items ; <lazy>|select ; <lazy>|reject('<test>') ;
        nums|select('<order>', <number>) ; <lazy>|map('<textfilter>') ; <lazy>|reverse ;
        <strs>|map('replace', 'a', <part>) ; rows|map(attribute='f.name', default=<any>) ;
        <lazy>|map(attribute=0) ; rows|selectattr('role', 'equalto', 'user') ; <strs>|unique ;
        rows|rejectattr('f') ; rows|selectattr('f', 'defined') ; rows|unique(attribute='role') ;
        <lazy>|batch(2) ; <lazy>|batch(3, 0) ; <lazy>|slice(2) ; <lazy>|slice(3, 'x') ;
        range(<small>) ; range(<small>, <small>, <small>) ; missing""",
    "dict": """d ; rows[0] ; {} ; {<key>: <any>, <key>: <any>} ; dict(<dict>, z=<any>) ;
        dict(**d) ; dict(<dict>|items) ; {'b': <any>, 'a': <any>}""",
}

# Three names, set and read at every depth, make the rules of scope matter.
SCOPES = {
    "template": """{% set ns = namespace(v=0) %}<body><body>{{ x }}{{ y }}{{ ns.v }} ;
        {% set ns = namespace(v=0) %}<macro><body>{{ m() }}<body>{{ m(1) }}""",
    "name": "x ; y ; z",
    "value": "<name> ; <name> ; 1 ; 'a' ; [<name>] ; <name> ~ 2 ; ns.v ; <name> is defined",
    "condition": "<name> ; not <name> ; true ; false ; ns.v < 2 ; <name> == 1",
    "items": "[1, 2, 3] ; 'ab' ; [] ; nums|select ; [<name>, 0]",
    "body": "<leaf> ; <statement><leaf> ; <leaf><statement><statement>",
    "leaf": """{{ <value> }}, ; {{ <value> }}, ; {% set <name> = <value> %} ;
        {% set ns.v = ns.v + 1 %} ; {% set <name>, <name> = <value>, <value> %}""",
    "macro": """{% macro m(<name>=<value>) %}<body>{% endmacro %} ;
        {% macro m(x, y=x) %}<body>{{ varargs }}{{ kwargs }}{% endmacro %} ;
        {% macro m(z) %}<body>{{ caller(<value>) if caller }}{% endmacro %}""",
    "statement": """<leaf> ; {% if <condition> %}<body>{% endif %} ;
        {% if <condition> %}<body>{% elif <condition> %}<body>{% else %}<body>{% endif %} ;
        {% for <name> in <items> %}<pass><body>{% endfor %} ;
        {% for <name> in <items> if <condition> %}<body><pass>{% else %}<body>{% endfor %} ;
        {% set <name> %}<body>{% endset %} ; {% set <name>|upper %}<body>{% endset %} ;
        {% filter upper|replace('A', <name>) %}<body>{% endfilter %} ;
        {% with <name> = <value> %}<body>{% endwith %} ; <macro>{{ m(<value>) }} ;
        <macro><leaf>{% call(<name>) m() %}<body>{% endcall %}""",
    "pass": """{{ loop.<attribute> }} ; {{ loop.<attribute> }}<leaf>{{ loop.<attribute> }} ;
        {% if <condition> %}{% break %}{% endif %} ;
        {% if <condition> %}{% continue %}{% endif %}""",
    "attribute": """index ; index0 ; first ; last ; length ; revindex ; revindex0 ; previtem ;
        nextitem ; depth ; cycle('p', 'q') ; changed(<name>)""",
}

BLANKS = ["", "", " ", "\t ", "\n", "\r\n", "\r", "\n\n  ", "\u3000", "\x0b", "a", "{ ", "}"]


def expand(rng: Random, grammar: dict[str, str], kind: str, depth: int, sloppy: float = 0) -> str:
    if kind in ("str", "int", "list", "lazy", "dict", "small") and rng.random() < sloppy:
        kind = "any"
    forms = re.split(r" ;\s+", grammar[kind])
    if depth <= 0:
        forms = [form for form in forms if not re.search(r"<\w+>", form)] or forms[:1]
    form = rng.choice(forms)
    # A filter takes no subscript or method without brackets around it.
    if grammar is EXPRESSIONS and re.search(r"[>'\w]\|[a-z<]", form):
        form = f"({form})"
    return re.sub(r"<(\w+)>", lambda m: expand(rng, grammar, m[1], depth - 1, sloppy), form)


def expression_template(rng: Random) -> str:
    expression = expand(rng, EXPRESSIONS, "any", rng.randint(2, 4), sloppy=0.04)
    return rng.choice(["{{ %s }}", "{{ [%s] }}"]) % expression


def scope_template(rng: Random) -> str:
    return expand(rng, SCOPES, "template", rng.randint(3, 5))


def white_space_template(rng: Random) -> str:
    def blank() -> str:
        return "".join(rng.choices(BLANKS, k=rng.randrange(3)))

    def tag(opening: str, inside: str, closing: str) -> str:
        left, right = rng.choices(["", "", "-", "+"], k=2)
        if inside == "raw" or closing == "}}":
            right = right.replace("+", "")
        gap = rng.choice([" ", "", "\n"])
        return f"{blank()}{opening}{left}{gap}{inside}{gap}{right}{closing}{blank()}"

    def piece() -> str:
        choices = [
            tag("{{", "n", "}}"),
            tag("{#", rng.choice(["", "note"]), "#}"),
            tag("{%", "if n", "%}") + tag("{%", "endif", "%}"),
            tag("{%", "raw", "%}") + rng.choice(["", "{{ n }}"]) + tag("{%", "endraw", "%}"),
            tag("{%", "generation", "%}") + tag("{%", "endgeneration", "%}"),
        ]
        return rng.choice(choices)

    return "".join(piece() for _ in range(rng.randint(1, 3)))


def random_template(rng: Random) -> str:
    makers = [expression_template, scope_template, white_space_template]
    return rng.choices(makers, weights=[7, 1, 1])[0](rng)
