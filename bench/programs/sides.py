"""The processes that take turns in a comparison. `worker.py` describes what they are asked."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import catalogue

WORKER = ["-B", str(Path(__file__).resolve().with_name("worker.py"))]
C_WORKER = "gyre-bench-programs"


class Failure(Exception):
    """A process has ended, after saying why on its standard error."""


class Side:
    """A process that holds one program at a time."""

    def __init__(self, label: str, command: Sequence[str], **environment: str) -> None:
        self.label, self.command, self.environment = label, command, os.environ | environment
        self.process: subprocess.Popen[str] | None = None

    def ask(self, *request: object) -> dict[str, float]:
        if not self.process:
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(
                self.command, env=self.environment, text=True, stdin=pipe, stdout=pipe
            )
        assert self.process.stdout
        print(*request, file=self.process.stdin, flush=True)
        if line := self.process.stdout.readline():
            return dict(json.loads(line))
        status = self.process.wait()
        self.close()
        raise Failure(f"{self.label} ended with status {status}")

    def close(self) -> None:
        if self.process:
            self.process.communicate()
        self.process = None

    def has(self, name: str) -> bool:
        return True

    def load(self, name: str, scales: Sequence[float]) -> None:
        self.ask("load", name, *scales)

    def peak_megabytes(self) -> float | None:
        """How far the process has grown since `load`, if that can be told."""
        return None


class Gyre(Side):
    """Each program gets a new process, so that its first call and its memory are its own."""

    def __init__(self, label: str, build: Path, prefix: Sequence[str] = ()) -> None:
        command = [*prefix, *self.worker(build)]
        super().__init__(label, command, BACKEND="gyre", PYTHONPATH=str(build / "python"))

    def worker(self, build: Path) -> list[str]:
        return [sys.executable, *WORKER]

    def send(self, name: str, scales: Sequence[float]) -> None:
        super().load(name, scales)

    def load(self, name: str, scales: Sequence[float]) -> None:
        self.close()
        self.send(name, scales)
        self.kernel_file("clear_refs").write_text("5")  # resets the peak to the present size
        self.at_rest = self.high_water()

    def peak_megabytes(self) -> float:
        return self.high_water() - self.at_rest

    def kernel_file(self, name: str) -> Path:
        assert self.process
        return Path(f"/proc/{self.process.pid}/{name}")

    def high_water(self) -> float:
        words = self.kernel_file("status").read_text().split()
        return int(words[words.index("VmHWM:") + 1]) * 1024 / 1e6


class GyreFromC(Gyre):
    """The programs that `c/` has, on the inputs of their Python forms."""

    def worker(self, build: Path) -> list[str]:
        return [str(build / C_WORKER)]

    def has(self, name: str) -> bool:
        return name in subprocess.check_output([*self.command, "--list"], text=True).split()

    def send(self, name: str, scales: Sequence[float]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            catalogue.save_inputs([catalogue.PROGRAMS[name](s) for s in scales], Path(folder))
            self.ask("load", name, len(scales), folder)


def jax_sides(newest: str | None, old: str | None) -> list[Side]:
    """JAX with its default flags, with tuned ones, and 0.4.31, from the interpreters given."""
    at_once = {"JAX_CPU_ENABLE_ASYNC_DISPATCH": "false"}  # runs on the caller's thread
    whole_loops = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"
    forms = [
        ("default", newest, {}),
        ("tuned", newest, at_once | {"XLA_FLAGS": whole_loops}),
        ("0.4.31", old, at_once),
    ]
    return [
        Side(label, [python, *WORKER], BACKEND="jax", **flags)
        for label, python, flags in forms
        if python
    ]
