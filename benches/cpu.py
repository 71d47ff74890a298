"""The benchmarks that need no GPU: `benches/cpu.py [pocl] [hip] [export] [report] [ranks] [import]`.

Run `scripts/setup` first. Peers that are not installed are left out.
"""

import importlib.util
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KERNSCOPE = ROOT / "target/release/kernscope"
ONE_CORE = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
HTA = "import sys; from hta.trace_analysis import TraceAnalysis as T; t = T(trace_dir=sys.argv[1])"


def run(*words: object) -> tuple[float, float]:
    """The seconds that a command takes, and its peak memory in MiB."""
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen(list(map(str, words)), stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {words}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def compare(commands: dict[str, list[object]], amount: float, unit: str, rounds: int = 3) -> None:
    runs = [[run(*words) for words in commands.values()] for _ in range(rounds)]
    for name, own in zip(commands, zip(*runs)):
        seconds = sorted(it[0] for it in own)
        median = statistics.median(seconds)
        spread = f"{median:.3f} s ({seconds[0]:.3f}-{seconds[-1]:.3f})"
        print(
            f"{name:40} {spread}  {amount / median:.3g} {unit}/s  {max(it[1] for it in own):.0f} MiB",
            flush=True,
        )


def capture(records: int, ranks: int = 1) -> str:
    name = f"{records}x{ranks}.kscope"
    if not os.path.exists(name):
        run(ROOT / "target/release/examples/synthesize", name, records, ranks)
    return name


def kineto(records: int) -> tuple[str, float]:
    """A folder with one Kineto trace, and its megabytes."""
    folder = f"kineto-{records}"
    if not os.path.exists(folder):
        os.mkdir(folder)
        run(KERNSCOPE, "export", capture(records), "-o", f"{folder}/trace.json")
    return folder, os.path.getsize(f"{folder}/trace.json") / 1e6


def peers(folder: str, then: str = "") -> dict[str, list[object]]:
    found: dict[str, list[object]] = {}
    if importlib.util.find_spec("hta"):
        found["  HolisticTraceAnalysis"] = [sys.executable, "-c", HTA + then, folder]
    found["  Perfetto (WebAssembly)"] = [
        ROOT / "tools/pfquery",
        f"{folder}/trace.json",
        "SELECT name, sum(dur) FROM slice GROUP BY 1",
    ]
    return found


def bench_pocl() -> None:
    run(
        "cc",
        "-O1",
        "-pthread",
        ROOT / "crates/cli/tests/programs/steps.c",
        "-lOpenCL",
        "-o",
        "steps",
    )
    words: list[object] = ["./steps", *["empty=25000", "finish"] * 40]
    compare(
        {
            "PoCL, untraced": words,
            "PoCL, traced": [KERNSCOPE, "record", "-f", "-o", "out", "--", *words],
        },
        1,
        "M kernels",
        9,
    )


def bench_hip() -> None:
    """A cheap call of the real HIP library, over the stand-in for the driver."""
    rocm = runpy.run_path(str(ROOT / "tests/rocm/conftest.py"))["Rocm"](Path.cwd())
    plain = rocm.command(rocm.build("app.hip"), "100000")
    traced = [KERNSCOPE, "record", "-q", "-f", "-o", "out", "--level", "api", "--", *plain]
    added = []
    for _ in range(15):
        (before, _), (after, clock) = (
            map(float, subprocess.check_output(list(map(str, it))).split())
            for it in (plain, traced)
        )
        added.append(after - before - 2 * clock)
    print(
        "ns added to a HIP call besides clock reads, quartiles:",
        *(f"{it:.0f}" for it in statistics.quantiles(added)),
    )


def bench_export() -> None:
    for millions in (1, 10):
        words = [
            *ONE_CORE,
            KERNSCOPE,
            "export",
            capture(millions * 10**6),
            "--force",
            "-o",
            "out.pftrace",
        ]
        compare({f"export to Perfetto, {millions} M": words}, millions, "M records")


def bench_report() -> None:
    for millions in (10, 100):
        compare(
            {f"report, {millions} M": [KERNSCOPE, "report", capture(millions * 10**6)]},
            millions,
            "M records",
        )
    others = peers(
        kineto(300_000)[0], "; t.get_temporal_breakdown(False); t.get_gpu_kernel_breakdown(False)"
    )
    compare({"report, 0.3 M": [KERNSCOPE, "report", capture(300_000)], **others}, 0.3, "M records")


def bench_ranks() -> None:
    compare(
        {"report, 1,024 ranks": [KERNSCOPE, "report", capture(100_000, 1024)]}, 102.4, "M records"
    )


def bench_import() -> None:
    for records in (300_000, 2_000_000, 20_000_000):
        folder, megabytes = kineto(records)
        words = [*ONE_CORE, KERNSCOPE, "import", folder, "--force", "-o", "imported"]
        compare(
            {f"import, {megabytes:.0f} MB": words, **(peers(folder) if records < 10**6 else {})},
            megabytes,
            "MB",
        )


if __name__ == "__main__":
    build = "cargo build -q --release -p kernscope-cli -p kernscope-testkit --bins --examples"
    subprocess.run(build.split(), cwd=ROOT, check=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in sys.argv[1:] or ["pocl", "hip", "export", "report", "ranks", "import"]:
            globals()[f"bench_{name}"]()
