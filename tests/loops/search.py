"""Checks many generated loop programs, or shows one. `scripts/loops` runs this."""

import argparse
import signal
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import cache
from multiprocessing import get_context

from check import Outcome, check, transforms
from generate import PASSES, generate
from shrink import shrink
from source import source

PATIENCE = 300  # seconds for one program


def check_in_time(program, only):
    signal.alarm(PATIENCE)
    return check(program, only)


@cache
def worker():
    """It serves many programs, since a new process would take as long as checking one."""
    return ProcessPoolExecutor(1, get_context("fork"))


def check_apart(program, only=None):
    """In another process, so that a crash or a hang is a finding like any other."""
    try:
        outcome = worker().submit(check_in_time, program, only).result()
    except BrokenProcessPool:
        outcome = Outcome(None, "it crashed or hung")
    if outcome.fault:  # which may have damaged the process
        worker().shutdown()
        worker.cache_clear()
    return outcome


def search(seeds):
    wrong, reached = 0, Counter()
    for seed in seeds:
        outcome = check_apart(generate(seed))
        reached.update(outcome.reached)
        if outcome.fault:
            wrong += 1
            print(f"seed {seed}, {outcome.form or 'some form'}: {outcome.fault}", flush=True)
    print("Reached:", ", ".join(f"{name} {count}" for name, count in sorted(reached.items())))
    print(f"{len(seeds)} programs, {wrong} wrong")
    return 1 if wrong else 0


def show(program):
    print(f"# {program.dtype}, varying {program.varying or 'nothing'}, sizes {program.calls}")
    print(source(program))


def show_shrunk(program):
    first = check_apart(program)
    if not first.fault:
        print("Nothing is wrong with it.")
        return

    def fails(candidate):
        outcome = check_apart(candidate, first.form)
        return outcome.fault and outcome.form == first.form

    program = shrink(program, fails)
    print(f"# {first.form or 'some form'}: {check_apart(program, first.form).fault}")
    if first.form in ("one thread", "two threads"):
        without = {name: replace(program, skipped_passes=name) for name in PASSES}
        cures = [name for name in PASSES if not check_apart(without[name], "some passes").fault]
        print("# It is right without any one of these passes:", ", ".join(cures))
    show(transforms(program).get(first.form, program))


def main():
    parser = argparse.ArgumentParser(prog="scripts/loops", description=__doc__)
    parser.add_argument("seed", type=int, help="the first seed")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("count", type=int, nargs="?", default=1, help="how many programs to check")
    action.add_argument("--show", action="store_true", help="print the program")
    action.add_argument("--shrink", action="store_true", help="print the least of it that fails")
    args = parser.parse_args()
    if args.show or args.shrink:
        (show if args.show else show_shrunk)(generate(args.seed))
        return 0
    return search(range(args.seed, args.seed + args.count))


if __name__ == "__main__":
    sys.exit(main())
