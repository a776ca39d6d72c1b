"""`write_calls.py OUTPUT HEADER...` writes, as calls.h describes, a call of each public function."""

import re
import sys
from pathlib import Path

from arguments import sound_argument

text = "".join(Path(header).read_text(encoding="utf-8") for header in sys.argv[2:])
text = " ".join(re.sub(r"/\*[\s\S]*?\*/|^#(.*\\\n)*.*", "", text, flags=re.MULTILINE).split())

STRUCTS = dict(re.findall(r"typedef struct (\w+) \{(.*?)\}", text))
OBJECTS = re.findall(r"typedef struct (\w+) \1;", text)
ENUMS = re.findall(r"typedef enum (\w+)", text)
CALLBACKS = re.findall(r"typedef [^;(]*\(\*(\w+)\)", text)
FUNCTIONS = re.findall(r"GY_API ([^(]*?) ?(\w+)\((.*?)\);", text)
SORTS = {
    "gy_value": "VALUE",
    "gy_shape": "SHAPE",
    "gy_status": "STATUS",
    "gy_fn": "TRACED_FN",
    "char *": "TEXT",
    "int64_t": "INTEGER",
    "double": "NUMBER",
    "bool": "FLAG",
    "size_t": "OWN_SIZE",
}

lines = ['#include "misuse/calls.h"', '#include "misuse/world.h"']
described = {}


def declared(declaration):
    """(type, name) for each name that it declares. An array counts as its first element."""
    if function := re.search(r"\(\*(\w+)\)", declaration):
        return [("gy_release_fn", function[1])]
    base, names = re.fullmatch(r" ?((?:const )?\w+) (.*)", declaration).groups()
    parts = (re.match(r"(.*?)(\w+)(\[.*)?$", name).groups() for name in names.split(", "))
    return [(f"{base} {stars}".strip(), name) for stars, name, _ in parts]


def without_const(c_type):
    return re.sub(r"const ?", "", c_type).strip()


def describe(c_type):
    """The address of the type's description, which is written on first use."""
    c_type = without_const(c_type)
    if c_type in described:
        return described[c_type]
    target = c_type[:-1].strip() if c_type.endswith("*") else None
    if c_type in SORTS:
        fields = SORTS[c_type]
    elif target in OBJECTS:
        fields = f"OBJECT, .kind = A_{target[3:].upper()}"
    elif target:
        fields = f"POINTER, .target = {describe(target)}"
    elif c_type in STRUCTS:
        members = [
            f'{{"{name}", {describe(member)}, offsetof({c_type}, {name})}}'
            for declaration in STRUCTS[c_type].split(";")[:-1]
            for member, name in declared(declaration)
        ]
        fields = f"STRUCT, .members = (const member[]){{{', '.join(members)}, {{0}}}}"
    else:
        fields = "ENUM" if c_type in ENUMS else "CALLBACK" if c_type in CALLBACKS else "OTHER"
    name, size = f"type_{len(described)}", 0 if c_type == "void" else f"sizeof({c_type})"
    lines.append(f'static const type {name} = {{"{c_type}", {size}, {fields}}};')
    described[c_type] = "&" + name
    return described[c_type]


def write_call(result, function, declarations):
    parameters = [declared(d)[0] for d in declarations.split(", ") if d != "void"]
    body, offers = [], []
    for c_type, name in parameters:
        sound = sound_argument(function, c_type, name, STRUCTS, OBJECTS)
        body.append(f"{c_type} {name}_ = {sound};")
        is_output = c_type.endswith("*") and "const" not in c_type and c_type[:-2] not in OBJECTS
        is_output = is_output or name == "out" or c_type.endswith("**")
        offers.append(f'{{"{name}", {describe(c_type)}, &{name}_, {int(is_output)}}}, ')
    call = f"{function}({', '.join(name + '_' for _, name in parameters)})"
    body.append(f"if (!call_begins((argument[]){{{''.join(offers)}{{0}}}})) return;")
    body.append(f"{call};" if result == "void" else f"{result} result = {call};")
    if function.endswith("_free"):
        body.append(f"disown({parameters[0][1]}_);")
    if function.endswith("_retain"):
        body.append(f"{function.replace('retain', 'free')}(result);")
    body.append(f"call_ends({describe(result)}, {'NULL' if result == 'void' else '&result'});")
    lines.append(f"static void call_{function}(void) {{\n    " + "\n    ".join(body) + "\n}")


assert len(FUNCTIONS) == text.count("GY_API ")
for declaration in FUNCTIONS:
    write_call(*declaration)
table = "".join(f'{{"{name}", call_{name}}},\n' for _, name, _ in FUNCTIONS)
lines.append(f"const function functions[] = {{\n{table}{{0}}}};\n")
Path(sys.argv[1]).write_text("\n".join(lines), encoding="utf-8")
