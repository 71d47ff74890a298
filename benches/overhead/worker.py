"""One process that runs workloads.py under one tracer, and does as it is asked."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
RELEASE_BUILD = HERE / "../../target/release/kernscope"
WORKLOADS = ["eager", "decode", "replay", "train"]
TIMED_WORKLOADS = ["short-eager", "short-decode", "replay", "train"]

# The tracers that are `kernscope record`, each with its flags.
RECORD_FLAGS = {
    "watch": ["--level", "watch"],
    "light": [],
    "whole-graphs": ["--whole-graphs"],
    "no-stacks": ["--stacks=none"],
    "api": ["--level", "api"],
    "api-no-stacks": ["--level", "api", "--stacks=none"],
    "operators": ["--torch"],
    "stacks": ["--torch", "--stacks"],
    "sample": ["--sample"],
    "pc-sampling": ["--pc-sampling"],
    "paused": ["--paused"],
    "stopped": ["--duration", "1s"],
}
OTHER_TRACERS = [
    "none",
    "control",
    "floor",
    "floor-launches",
    "block",
    "proton",
    "torch-cuda",
    "torch-full",
    "torch-stack",
    "nsys",
    "nsys-all",
]
NSYS_FLAGS = "profile -t cuda -s none --cpuctxsw=none --cuda-graph-trace=node".split()

ANSWER_PREFIX = "bench "
COUNTS = """
    SELECT count(*) AS kernels,
        sum(correlation_id IN (SELECT correlation_id FROM calls)) AS linked,
        (SELECT total(count) FROM losses) AS lost,
        (SELECT count(*) FROM kernels) AS stored
    FROM kernels WHERE start_ns > (SELECT total(start_ns) FROM markers WHERE name = 'measured')"""


class EndedEarly(Exception):
    """A worker's process has ended without an answer."""


def build_floor(folder: Path) -> Path:
    library = folder / "floor.so"
    if not library.exists():
        words = ["cc", "-O2", "-shared", "-fPIC", "-o", str(library), str(HERE / "floor.c")]
        subprocess.run(words, check=True)
    return library


class Worker:
    def __init__(
        self,
        tracer: str,
        folder: Path,
        kernscope: Path,
        flags: Sequence[str] = (),
        nsys: str = "nsys",
    ) -> None:
        self.tracer = tracer
        self.kernscope = str(kernscope)
        self.output = Path(tempfile.mkdtemp(dir=folder)) / "trace"

        output = str(self.output)
        core = str(max(os.sched_getaffinity(0)))
        words = [sys.executable, str(HERE / "workloads.py"), tracer, output, core]
        variables = dict(os.environ)

        if tracer in RECORD_FLAGS:
            record = [self.kernscope, "record", "-q", "-o", output, *RECORD_FLAGS[tracer], *flags]
            words = [*record, "--", *words]
        elif tracer.startswith("nsys"):
            every_call = f"--cuda-trace-all-apis={str(tracer == 'nsys-all').lower()}"
            words = [nsys, *NSYS_FLAGS, "-o", output, every_call, *words]
        elif tracer.startswith("floor"):
            variables["CUDA_INJECTION64_PATH"] = str(build_floor(folder))
            if tracer == "floor-launches":
                variables["FLOOR_LAUNCHES"] = "1"

        pipe = subprocess.PIPE
        self.process = subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True, env=variables)

    def tell(self, line: str) -> None:
        assert self.process.stdin
        print(line, file=self.process.stdin, flush=True)

    def answer(self) -> Any:
        assert self.process.stdout
        for line in self.process.stdout:
            if line.startswith(ANSWER_PREFIX):
                return json.loads(line.removeprefix(ANSWER_PREFIX))
        raise EndedEarly(f"{self.tracer} ended early")

    def ask(self, line: str) -> Any:
        self.tell(line)
        return self.answer()

    def stop(self) -> None:
        """Tells the process to end. `finish` waits for that."""
        assert self.process.stdin
        self.cpu_s = own_cpu_seconds(self.process.pid)
        self.stopped = time.perf_counter()
        self.process.stdin.close()

    def finish(self) -> dict[str, float]:
        figures: dict[str, float] = self.answer()
        self.process.wait()

        if self.tracer in [*RECORD_FLAGS, "none"]:
            figures["exit_s"] = time.perf_counter() - self.stopped
        if self.tracer in RECORD_FLAGS:
            figures["collector_cpu_s"] = self.cpu_s

        files = [path for path in self.output.parent.rglob("*") if path.is_file()]
        figures["output_mb"] = sum(path.stat().st_size for path in files) / 1e6
        return figures

    def count(self) -> dict[str, float]:
        """The kernels since the warm-up, those of them with a launch, and the records lost."""
        if self.tracer not in [*RECORD_FLAGS, "block", "torch-cuda"]:
            return {}

        words = [self.kernscope, "query", str(self.output), COUNTS, "--format", "json"]
        rows = json.loads(subprocess.run(words, stdout=subprocess.PIPE).stdout or "[]")
        return {name: value or 0 for row in rows for name, value in row.items()}


def own_cpu_seconds(pid: int) -> float:
    """A process's time on cores, without that of its children."""
    after_name = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    user_ticks, system_ticks = after_name[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")
