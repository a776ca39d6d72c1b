"""`write_module.py OUTPUT [HEADER...]` writes the C source of gyre._native, which cffi derives from
the public headers, and from those of optional libraries that are named."""

import re
import sys
from pathlib import Path

from cffi import FFI

HERE = Path(__file__).resolve().parent

MACROS = """
static const int64_t GY_ANY;
static const int64_t GY_ENDLESS;
"""


def declarations(header: Path, seen: set[Path]) -> str:
    """The header after those that it includes, as the plain C that cffi reads."""
    if header in seen:
        return ""
    seen.add(header)
    text = header.read_text(encoding="utf-8")
    included = re.findall(r'^#include "(gyre/(?!cxx).*)"', text, re.MULTILINE)
    before = "".join(declarations(HERE.parent / "include" / name, seen) for name in included)
    return before + re.sub(r"^#(.*\\\n)*.*|\bGY_API\b", "", text, flags=re.MULTILINE)


if __name__ == "__main__":
    ffi = FFI()
    headers = [HERE / "interrupt.h", *map(Path, sys.argv[2:])]
    seen: set[Path] = set()
    ffi.cdef("".join(declarations(header, seen) for header in headers) + MACROS)
    includes = "".join(f'#include "{header}"\n' for header in headers)
    ffi.set_source("gyre._native", includes, compiler_verbose=False)
    ffi.emit_c_code(sys.argv[1])
