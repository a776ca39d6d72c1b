"""The programs that pip puts on the PATH. They are outside the package so that starting one does not
import NumPy."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

SITE = Path(__file__).resolve().parent
PACKAGE = SITE / "gyre"


def _become(program: str, arguments: list[str], advice: str) -> NoReturn:
    # Python ignores these two signals, and the new program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        os.execvp(program, [program, *arguments])
    except OSError as error:
        sys.exit(f"gyre: {program} cannot be run: {error.strerror}. {advice}")


def run_command() -> NoReturn:
    """`gyre`: replaces this process with the command, which is a C program."""
    # The extra `cuda` puts NVRTC where the loader would not look.
    folders = [os.environ.get("LD_LIBRARY_PATH"), str(SITE / "nvidia/cu13/lib")]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    _become(str(PACKAGE / "gyre"), sys.argv[1:], "Install the package again, with GYRE_COMMAND on.")


def build_mpi() -> NoReturn:
    """`gyre-build-mpi`: compiles libgyre-mpi into the package, for the MPI of this machine."""
    import argparse  # only here, so that the command starts sooner

    parser = argparse.ArgumentParser(
        description="Lets the installed package train under mpirun or srun, by compiling one small "
        "library for the MPI of this machine."
    )
    parser.add_argument("--mpicc", default="mpicc", help="that MPI's C compiler (default: mpicc)")
    source, library = PACKAGE / "_mpi", PACKAGE / "libgyre-mpi.so.0"
    _become(
        parser.parse_args().mpicc,
        ["-O2", "-fPIC", "-shared", f"-I{source}", f"{source}/collectives.c", "-o", str(library)],
        "It comes with MPI, which Debian has in libopenmpi-dev. --mpicc names another compiler.",
    )
