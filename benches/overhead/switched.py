"""What a running `kernscope record` adds to four PyTorch workloads, measured in pairs.

Run it as the recorded program: `kernscope record -o out --level watch -- python switched.py`. It
pauses and resumes its own recording, in a shuffled order, and compares each time with the same
round's `off`, in which launches do not even pass through a wrapper. The mode `control` is `off`
again, and shows what the method cannot resolve. This suits what leaves no other cost behind in a
pause: the watch level, and host sampling.
"""

from __future__ import annotations

import argparse
import os
import random
import statistics
import subprocess
import time
from collections import defaultdict

import wrappers

# isort: split
import pairs
import torch
import workloads
from kernscope import _library
from worker import TIMED_WORKLOADS

MODES = ["off", "control", "paused", "on"]
# The program and the collector look for a command of `kernscope ctl` every 50 ms.
CTL_DELAY_S = 0.12
LAUNCHES_AFTER_SWITCH = 20


def switch(is_on: bool, capture: str | None) -> None:
    if capture:
        command = f"/proc/{os.getppid()}/exe"
        words = [command, "ctl", "start" if is_on else "stop", capture]
        subprocess.run(words, check=True, capture_output=True)

        deadline = time.monotonic() + CTL_DELAY_S
        while time.monotonic() < deadline:
            workloads.measure("replay", 1)
    elif is_on:
        _library.load().kernscope_resume()
    else:
        _library.load().kernscope_pause()


def measure(name: str, options: argparse.Namespace) -> dict[str, list[list[float]]]:
    """For each mode, the times of each round's runs."""
    times = defaultdict(list)
    shuffler = random.Random(0)

    # Kernels are sampled more often while they are new.
    wrappers.switch(True)
    switch(True, options.ctl)
    workloads.measure(name, 10)

    deadline = time.monotonic() + options.seconds
    while time.monotonic() < deadline:
        for mode in shuffler.sample(MODES, len(MODES)):
            is_wrapped = mode in ("paused", "on")
            wrappers.switch(True)
            switch(mode == "on", options.ctl)
            wrappers.switch(is_wrapped)

            # The first launches after a switch find cold caches and place a mark. A recording that
            # stays on does not pay for that, so they are not timed.
            workloads.eager(LAUNCHES_AFTER_SWITCH)
            torch.cuda.synchronize()

            times[mode].append(workloads.measure(name, options.repeats))
            if not (is_wrapped or wrappers.are_out()):
                raise SystemExit("The wrappers have come back, so `off` was not off")

    return times


def print_row(name: str, times: dict[str, list[list[float]]]) -> None:
    means = {mode: list(map(statistics.fmean, rounds)) for mode, rounds in times.items()}

    def percentile_99(mode: str) -> float:
        runs = [run for runs in times[mode] for run in runs]
        return statistics.quantiles(runs, n=100, method="inclusive")[-1]

    print(f"{name}: {statistics.median(means['off']):.1f} ms, {len(means['off'])} rounds")
    for mode in MODES[1:]:
        tail = percentile_99(mode) / percentile_99("off") - 1
        added = pairs.added(means[mode], means["off"])
        print(f"  {mode:8} {added}; 99th percentile {tail:+.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=TIMED_WORKLOADS)
    parser.add_argument("--seconds", type=float, default=15, help="for each workload")
    parser.add_argument("--repeats", type=int, default=1, help="runs after each switch")
    parser.add_argument(
        "--ctl",
        metavar="CAPTURE",
        help="switch with `kernscope ctl`, which also stops host sampling",
    )
    options = parser.parse_args()

    # Only this thread is pinned, and only now, so that no thread of the tracer inherits that.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    print("The median of what each mode adds to `off` in the same round, with its 95% interval")
    for name in options.workloads:
        print_row(name, measure(name, options))


if __name__ == "__main__":
    main()
