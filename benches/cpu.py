"""The benchmarks that need no GPU.

    .tools/venv/bin/python benches/cpu.py [pocl] [hip] [export] [report] [ranks] [import] [shapes]

Run `scripts/setup` first. Peers that are not installed are left out.
"""

import importlib.util
import os
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KERNSCOPE = ROOT / "target/release/kernscope"
SYNTHESIZE = ROOT / "target/release/examples/synthesize"
ONE_CORE = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
HTA = "import sys; from hta.trace_analysis import TraceAnalysis as T; t = T(trace_dir=sys.argv[1])"

#: The generated shapes, each with the size at which memory must stay within the bound.
SHAPES = {
    "marker-names": 1_000_000,
    "unrelated-names": 1_000_000,
    "kernel-names": 1_000_000,
    "nested-ranges": 100_000,
    "overlapping-ranges": 100_000,
    "threads": 30_000,
    "live-allocations": 1_000_000,
}
MEMORY_BOUND_MIB = 256
FORMATS = "perfetto perfetto-rocprofv3 kineto csv json rocpd parquet otf2 flame folded".split()
QUERIES = {
    "group": "SELECT marker, name, sum(duration_ns) FROM kernels GROUP BY 1, 2 ORDER BY 3 LIMIT 9",
    "join": "SELECT count(*) FROM kernels JOIN calls USING (process, correlation_id)",
    "allocations": "SELECT sum(delta_bytes) FROM allocations",
}

Command = Sequence[object]


@dataclass
class Cost:
    """What one run of a command took."""

    seconds: float
    cpu_seconds: float
    peak_mib: float


def run(*words: object) -> Cost:
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(list(map(str, words)), stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)

    if status != 0:
        raise SystemExit(f"failed: {words}")
    return Cost(
        seconds=time.perf_counter() - start,
        cpu_seconds=usage.ru_utime + usage.ru_stime,
        peak_mib=usage.ru_maxrss / 1024,
    )


def compare(commands: dict[str, Command], amount: float, unit: str, rounds: int = 3) -> None:
    """Runs the commands in turn, and prints the median, range, rate and peak memory of each."""
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, words in commands.items():
            costs[name].append(run(*words))

    for name, own in costs.items():
        seconds = sorted(cost.seconds for cost in own)
        median = statistics.median(seconds)
        spread = f"{median:.3f} s ({seconds[0]:.3f}-{seconds[-1]:.3f})"
        peak_mib = max(cost.peak_mib for cost in own)
        print(f"{name:40} {spread}  {amount / median:.3g} {unit}/s  {peak_mib:.0f} MiB", flush=True)


def capture(records: int, ranks: int = 1) -> str:
    """A generated training job."""
    name = f"{records}x{ranks}.kscope"
    if not os.path.exists(name):
        run(SYNTHESIZE, name, records, ranks)
    return name


def kineto(records: int) -> Path:
    """A folder with the same job as one Kineto trace, `trace.json`."""
    folder = Path(f"kineto-{records}")
    if not folder.exists():
        folder.mkdir()
        run(KERNSCOPE, "export", capture(records), "-o", folder / "trace.json")
    return folder


def peers(folder: Path, hta_analyses: str = "") -> dict[str, Command]:
    """The commands with which other tools load a folder's trace."""
    commands: dict[str, Command] = {}
    if importlib.util.find_spec("hta"):
        commands["  HolisticTraceAnalysis"] = [sys.executable, "-c", HTA + hta_analyses, folder]

    sql = "SELECT name, sum(dur) FROM slice GROUP BY 1"
    commands["  Perfetto (WebAssembly)"] = [ROOT / "tools/pfquery", folder / "trace.json", sql]
    return commands


def bench_pocl() -> None:
    source = ROOT / "crates/cli/tests/programs/steps.c"
    run("cc", "-O1", "-pthread", source, "-lOpenCL", "-o", "steps")

    plain = ["./steps", *["empty=25000", "finish"] * 40]
    traced = [KERNSCOPE, "record", "-f", "-o", "out", "--", *plain]
    compare({"PoCL, untraced": plain, "PoCL, traced": traced}, 1, "M kernels", rounds=9)


def bench_hip() -> None:
    """A cheap call of the real HIP library, over the stand-in for the driver."""
    rocm = runpy.run_path(str(ROOT / "tests/rocm/conftest.py"))["Rocm"](Path.cwd())
    plain = rocm.command(rocm.build("app.hip"), "100000")
    traced = [KERNSCOPE, "record", "-q", "-f", "-o", "out", "--level", "api", "--", *plain]

    def call_ns(words: Command) -> float:
        return float(subprocess.check_output(list(map(str, words))))

    added_ns = [call_ns(traced) - call_ns(plain) for _ in range(15)]
    quartiles = (f"{quartile:.0f}" for quartile in statistics.quantiles(added_ns))
    print("ns added to a HIP call, quartiles:", *quartiles)


def bench_export() -> None:
    outputs = {"Perfetto": "out.pftrace", "Kineto": "out.json", "rocprofv3's JSON": "results.json"}

    for millions in (1, 10):
        export = [*ONE_CORE, KERNSCOPE, "export", capture(millions * 10**6), "--force", "-o"]
        commands: dict[str, Command] = {
            f"export to {name}, {millions} M": [*export, output] for name, output in outputs.items()
        }
        compare(commands, millions, "M records")


def bench_report() -> None:
    for millions in (10, 100):
        words = [KERNSCOPE, "report", capture(millions * 10**6)]
        compare({f"report, {millions} M": words}, millions, "M records")

    analyses = "; t.get_temporal_breakdown(False); t.get_gpu_kernel_breakdown(False)"
    words = [KERNSCOPE, "report", capture(300_000)]
    compare({"report, 0.3 M": words, **peers(kineto(300_000), analyses)}, 0.3, "M records")


def bench_ranks() -> None:
    words = [KERNSCOPE, "report", capture(100_000, 1024)]
    compare({"report, 1,024 ranks": words}, 102.4, "M records")


def bench_import() -> None:
    for records in (300_000, 2_000_000, 20_000_000):
        folder = kineto(records)
        megabytes = (folder / "trace.json").stat().st_size / 1e6
        words = [*ONE_CORE, KERNSCOPE, "import", folder, "--force", "-o", "imported"]

        # The peers take minutes on the larger traces.
        others = peers(folder) if records < 10**6 else {}
        compare({f"import, {megabytes:.0f} MB": words, **others}, megabytes, "MB")


def readers(capture: str) -> dict[str, Command]:
    """The arguments of every command that reads a capture. Exports go to `out/export`."""
    commands: dict[str, Command] = {
        "report": ["report", capture],
        "diff": ["diff", capture, capture],
    }
    for name, sql in QUERIES.items():
        commands[f"query, {name}"] = ["query", capture, sql]

    export = ["export", capture, "-o", "out/export", "--format"]
    for name in FORMATS:
        commands[f"export, {name}"] = [*export, name]
    commands["export, pprof"] = [*export, "pprof", "--time=device"]
    return commands


def read_once(words: Command) -> Cost:
    os.mkdir("out")
    cost = run(KERNSCOPE, *words)
    shutil.rmtree("out")
    return cost


def bench_shapes() -> None:
    """Each reader on each shape, at a tenth of its size and at all of it."""
    for shape, size in SHAPES.items():
        run(SYNTHESIZE, "small", shape, size // 10)
        run(SYNTHESIZE, "large", shape, size)
        print(f"{shape}, {size // 10:,} and {size:,}: CPU time and peak memory")

        for name, words in readers("small").items():
            small = read_once(words)
            large = read_once(readers("large")[name])
            times = f"{small.cpu_seconds:6.2f} s {large.cpu_seconds:6.2f} s"
            memory = f"{small.peak_mib:5.0f} MiB {large.peak_mib:5.0f} MiB"
            verdict = "  over the bound" if large.peak_mib > MEMORY_BOUND_MIB else ""
            print(f"  {name:28} {times} {memory}{verdict}", flush=True)


BENCHMARKS = {
    "pocl": bench_pocl,
    "hip": bench_hip,
    "export": bench_export,
    "report": bench_report,
    "ranks": bench_ranks,
    "import": bench_import,
    "shapes": bench_shapes,
}

if __name__ == "__main__":
    chosen = sys.argv[1:] or list(BENCHMARKS)
    if not set(chosen) <= set(BENCHMARKS):
        sys.exit(__doc__)

    build = "cargo build -q --release -p kernscope-cli -p kernscope-testkit --bins --examples"
    subprocess.run(build.split(), cwd=ROOT, check=True)

    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in chosen:
            BENCHMARKS[name]()
