"""The time that Kernscope and its peers add to four PyTorch workloads, on an NVIDIA GPU.

Each tracer has its own process. All are alive at once and take turns, in a shuffled order, on one
core, so that drift of the machine falls on all alike. It needs torch, transformers, triton
and, for `block`, the kernscope package.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
WORKLOADS = ["eager", "decode", "replay", "train"]
OURS = {
    "light": [],
    "api": ["--level", "api"],
    "operators": ["--torch"],
    "stacks": ["--torch", "--stacks"],
    "sample": ["--sample"],
    "paused": ["--paused"],
    "stopped": ["--duration", "1s"],
}
OTHERS = [
    "none",
    "floor",
    "block",
    "proton",
    "torch-cuda",
    "torch-full",
    "torch-stack",
    "nsys",
    "nsys-all",
]
NSYS = "profile -t cuda -s none --cpuctxsw=none --cuda-graph-trace=node -o".split()


class Worker:
    def __init__(self, tracer: str, folder: Path, options: argparse.Namespace, *flags: str) -> None:
        self.tracer, self.kernscope = tracer, options.kernscope
        self.output = Path(tempfile.mkdtemp(dir=folder)) / "trace"
        core = max(os.sched_getaffinity(0))
        words = [sys.executable, HERE / "workloads.py", tracer, self.output, str(core)]
        variables = dict(os.environ)
        if tracer in OURS:
            record = [self.kernscope, "record", "-q", "-o", self.output]
            words = [*record, *OURS[tracer], *flags, "--", *words]
        elif tracer.startswith("nsys"):
            every = f"--cuda-trace-all-apis={str(tracer == 'nsys-all').lower()}"
            words = [options.nsys, *NSYS, self.output, every, *words]
        elif tracer == "floor":
            variables["CUDA_INJECTION64_PATH"] = str(folder / "floor.so")
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            list(map(str, words)), stdin=pipe, stdout=pipe, text=True, env=variables
        )

    def ask(self, line: str | None = None) -> Any:
        assert self.process.stdin and self.process.stdout
        if line is not None:
            print(line, file=self.process.stdin, flush=True)
        for answer in self.process.stdout:
            if answer.startswith("bench "):
                return json.loads(answer[6:])
        raise SystemExit(f"{self.tracer} ended early")

    def stop(self) -> None:
        assert self.process.stdin
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
        self.cpu_s = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
        self.stopped = time.perf_counter()
        self.process.stdin.close()

    def finish(self) -> dict[str, float]:
        figures: dict[str, float] = self.ask()
        self.process.wait()
        if self.tracer in [*OURS, "none"]:
            figures["exit_s"] = time.perf_counter() - self.stopped
        if self.tracer in OURS:
            figures["collector_cpu_s"] = self.cpu_s
        files = [path for path in self.output.parent.rglob("*") if path.is_file()]
        figures["output_mb"] = sum(path.stat().st_size for path in files) / 1e6
        return figures

    def count(self) -> dict[str, float]:
        """The kernels since the warm-up, those of them with a launch, and the records lost."""
        if self.tracer not in [*OURS, "block", "torch-cuda"]:
            return {}
        sql = """SELECT count(*) AS kernels,
            sum(correlation_id IN (SELECT correlation_id FROM calls)) AS linked,
            (SELECT total(count) FROM losses) AS lost, (SELECT count(*) FROM kernels) AS stored
            FROM kernels WHERE start_ns > (SELECT total(start_ns) FROM markers WHERE name = 'measured')"""
        done = subprocess.run(
            [self.kernscope, "query", self.output, sql, "--format", "json"], stdout=subprocess.PIPE
        )
        return {
            name: value or 0
            for row in json.loads(done.stdout or "[]")
            for name, value in row.items()
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tracers", nargs="*", default=[*OTHERS, *OURS], help="a name may be repeated"
    )
    parser.add_argument("--kernscope", default=HERE / "../../target/release/kernscope")
    parser.add_argument("--nsys", default="nsys")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--repeats", type=int, default=1, help="timed runs in each turn")
    options = parser.parse_args()
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    figures: dict[str, list[dict[str, float]]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-o", f"{folder}/floor.so", HERE / "floor.c"], check=True
        )
        workers = [Worker(tracer, Path(folder), options) for tracer in options.tracers]
        for line in (None, "warm up"):
            for worker in workers:
                worker.ask(line)
        shuffler = random.Random(0)
        for _ in range(options.rounds):
            for name in WORKLOADS:
                for worker in shuffler.sample(workers, len(workers)):
                    times[worker.tracer, name] += worker.ask(f"turn {name} {options.repeats}")
        print_times(times)
        # The peers take seconds to finish, so they do it together, after the exits that are timed.
        timed = [worker for worker in workers if worker.tracer in [*OURS, "none", "block"]]
        for group in [*([worker] for worker in timed), [it for it in workers if it not in timed]]:
            for worker in group:
                worker.stop()
            for worker in group:
                figures[worker.tracer].append(worker.finish() | worker.count())
    for tracer, runs in figures.items():
        medians = (f"{name}={statistics.median(run[name] for run in runs):.7g}" for name in runs[0])
        print(f"{tracer:12}", *medians)


def print_times(times: dict[tuple[str, str], list[float]]) -> None:
    print("ms: median (added; quartiles; 99th percentile)")
    for tracer in sorted({tracer for tracer, _ in times}, key=[*OTHERS, *OURS].index):
        cells = []
        for name in WORKLOADS:
            cuts = statistics.quantiles(times[tracer, name], n=100, method="inclusive")
            added = cuts[49] - statistics.median(times.get(("none", name), [cuts[49]]))
            cells.append(
                f"{name} {cuts[49]:5.1f} ({added:+5.1f}; {cuts[24]:.1f}-{cuts[74]:.1f}; {cuts[98]:.1f})"
            )
        print(f"{tracer:12}", *cells, sep="  ", flush=True)


if __name__ == "__main__":
    main()
