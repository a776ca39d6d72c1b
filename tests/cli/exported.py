"""Exporting a model, and running a C program on it."""

import json
import subprocess

from running import gyre, save

FRAME = """
#include <math.h>
#include <stdio.h>
#include <string.h>
#include "net.h"
#include "net_tables.h"

#define RUN(state, in) if (net_run(state, in, &out, memory, sizeof memory, NULL)) return 1
static char memory[NET_MEMORY_SIZE];
static net_outputs out;

#ifdef NET_VOCABULARY_SIZE
static inline int32_t number_of(const char *text) {
    int32_t i = NET_VOCABULARY_SIZE - 1;
    while (i && strcmp(net_vocabulary[i], text)) i--;
    return i;
}
#endif

int main(void) {
BODY
}
"""


def printed_by(folder, body):
    """Exports the model `m` in the folder, and runs a C program with that body on it."""
    gyre("export", folder / "m", "--out", folder / "net")
    save(folder / "main.c", FRAME.replace("BODY", body))
    strict = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run(["cc", *strict, "main.c", "net.c", "-lm"], cwd=folder, check=True)
    return subprocess.check_output([folder / "a.out"], encoding="utf-8")


def literal(text):
    return json.dumps(text, ensure_ascii=False)
