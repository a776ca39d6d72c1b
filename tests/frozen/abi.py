"""Compares Gyre's ABI with that of the release, or records it. `scripts/abi` runs this.

libabigail reads a library of empty functions that is made from the public headers. That takes a
second, and shows neither the private types nor the layout of the sources. The compiler holds the
real library to the same headers, so only the names that it exports are left to compare.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

HERE = Path(__file__).resolve().parent
BASELINE = HERE / "libgyre.abi"
INCLUDE = HERE.parent.parent / "include"

# These may grow though they do not begin with their size, since only the library makes them.
LIBRARY_STRUCTS = {"gy_replica", "gy_input_context"}


def output_of(*command: str | Path, folder: str | None = None) -> str:
    return subprocess.run(command, cwd=folder, check=True, text=True, stdout=subprocess.PIPE).stdout


def describe(include: Path) -> str:
    """The ABI that the headers declare, as libabigail's XML."""
    headers = "".join(path.read_text("utf-8") for path in sorted(include.glob("gyre/*.h")))
    functions = re.findall(r"^GY_API ([^;]*);", headers, re.MULTILINE)
    source = "#include <gyre/gyre.h>\n" + "".join(f"{function} {{}}\n" for function in functions)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "gyre.c").write_text(source, "utf-8")
        build = ["gcc", "-std=c11", "-g", "-w", "-shared", "-fPIC", "-nostdlib", f"-I{include}"]
        output_of(*build, "gyre.c", "-o", "libgyre.so", folder=folder)
        omitted = "architecture corpus-path comp-dir-path elf-needed show-locs parameter-names"
        flags = [f"--no-{part}" for part in omitted.split()]
        abi = output_of("abidw", *flags, "--type-id-style", "hash", "libgyre.so", folder=folder)
    # These say the same everywhere, and take a third of the file.
    return re.sub(r" (visibility|binding|access|mangled-name)='[^']*'", "", abi)


def functions_of(abi: Element) -> set[str]:
    return {symbol.attrib["name"] for symbol in abi.iter("elf-symbol")}


def export_faults(abi: str, library: Path) -> list[str]:
    declared = functions_of(ElementTree.fromstring(abi))
    exported = set(output_of("nm", "--dynamic", "--defined-only", "-j", library).split())
    return [f"{name} is declared, but not exported" for name in sorted(declared - exported)] + [
        f"{name} is exported, but not declared" for name in sorted(exported - declared)
    ]


def by_name(abi: Element, tag: str) -> dict[str, Element]:
    return {element.attrib["name"]: element for element in abi.iter(tag)}


def may_grow(struct: Element) -> bool:
    fields = [field.get("name") for field in struct.iter("var-decl")]
    return fields[:1] == ["size"] or struct.get("name") in LIBRARY_STRUCTS


def remove_growth(now: Element, released: Element) -> None:
    """Takes out the additions that are allowed, so that any difference that is left is a break."""
    structs, enums = by_name(now, "class-decl"), by_name(now, "enum-decl")
    for name, old in by_name(released, "class-decl").items():
        if name not in structs or not may_grow(old):
            continue
        # A field in what used to be padding stays, since an old program leaves anything there.
        end = int(old.attrib["size-in-bits"])
        for member in structs[name].findall("data-member"):
            if int(member.attrib["layout-offset-in-bits"]) >= end:
                structs[name].remove(member)
                structs[name].set("size-in-bits", str(end))
    for name, old in by_name(released, "enum-decl").items():
        names = by_name(old, "enumerator")
        for value in enums[name].findall("enumerator") if name in enums else []:
            if value.get("name") not in names:
                enums[name].remove(value)


def breaks(abi: str, baseline: Path) -> str:
    """abidiff's report, or "" if old programs still compile and run."""
    now = ElementTree.fromstring(abi)
    remove_growth(now, ElementTree.parse(baseline).getroot())
    with tempfile.NamedTemporaryFile(suffix=".abi") as reduced:
        ElementTree.ElementTree(now).write(reduced.name)
        # What is harmless to a binary, such as a field's new name, still breaks its source.
        flags = ["--harmless", "--no-added-syms", "--no-default-suppression"]
        done = subprocess.run(
            ["abidiff", *flags, baseline, reduced.name], check=False, capture_output=True, text=True
        )
    return f"abidiff gave {done.returncode}:\n{done.stdout}{done.stderr}" if done.returncode else ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("--record", action="store_true", help="if it is compatible, record it")
    arguments = parser.parse_args()
    abi = describe(INCLUDE)
    faults = export_faults(abi, arguments.library)
    if BASELINE.exists() or not arguments.record:
        faults += filter(None, [breaks(abi, BASELINE)])
    if arguments.record and not faults:
        BASELINE.write_text(abi, "utf-8")
    print("\n".join(faults) or "The ABI is compatible with the release.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
