"""The time that Kernscope and its peers add to four PyTorch workloads, on an NVIDIA GPU.

Each tracer has its own process. All are alive at once and take turns, in a shuffled order, on one
core, so that drift of the machine falls on all alike. It needs torch, transformers, triton and,
for `block`, the kernscope package.
"""

from __future__ import annotations

import argparse
import random
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import pairs
from worker import OTHER_TRACERS, RECORD_FLAGS, RELEASE_BUILD, TIMED_WORKLOADS, EndedEarly, Worker

# A tracer with this ending runs with the binary that `--baseline` names.
BASELINE = "@baseline"

# The others are compared with this one.
REFERENCE = "none"

# The milliseconds of each tracer, one figure for each round.
Times = dict[str, list[float]]


def start(options: argparse.Namespace, folder: Path) -> dict[Worker, str]:
    """Starts a worker for each tracer, and gives each with its label."""
    labels = {}
    for label in options.tracers:
        binary = options.baseline if label.endswith(BASELINE) else options.kernscope
        labels[Worker(label.removesuffix(BASELINE), folder, binary, nsys=options.nsys)] = label

    for worker in labels:
        worker.answer()
    # One at a time, since they would not fit on the device together.
    for worker in labels:
        worker.ask("warm up")
    return labels


def measure(labels: dict[Worker, str], name: str, options: argparse.Namespace) -> Times:
    times: Times = {label: [] for label in labels.values()}
    shuffler = random.Random(0)

    deadline = time.monotonic() + options.seconds
    while time.monotonic() < deadline:
        runs: Times = defaultdict(list)
        for worker in shuffler.sample(list(labels), len(labels)):
            try:
                own_runs = worker.ask(f"turn {name} {options.repeats}")
            except EndedEarly as error:
                rounds = len(times[REFERENCE])
                print(f"{error}, after {rounds} rounds of `{name}`", flush=True)
                del labels[worker]
            else:
                runs[labels[worker]] += own_runs

        for label, own_runs in runs.items():
            times[label].append(statistics.median(own_runs))

    return {label: own for label, own in times.items() if own}


def print_times(name: str, times: Times) -> None:
    print(f"{name}: {len(times[REFERENCE])} rounds")

    for label, own in times.items():
        # A tracer that has failed has only the first rounds.
        added = pairs.added(own, times[REFERENCE][: len(own)])
        print(f"  {label:18} {statistics.median(own):5.1f} ms {added}", flush=True)


def finish(labels: dict[Worker, str]) -> None:
    """Ends the workers, and prints what each has used and recorded."""
    timed = [worker for worker in labels if worker.tracer in [*RECORD_FLAGS, "none", "block"]]
    peers = [worker for worker in labels if worker not in timed]
    figures: dict[str, list[dict[str, float]]] = defaultdict(list)

    # The peers take seconds to finish, so they do it together, after the exits that are timed.
    for group in [*([worker] for worker in timed), peers]:
        for worker in group:
            worker.stop()
        for worker in group:
            figures[labels[worker]].append(worker.finish() | worker.count())

    for label, runs in figures.items():
        medians = (f"{name}={statistics.median(run[name] for run in runs):.7g}" for name in runs[0])
        print(f"{label:18}", *medians, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tracers", nargs="*", default=[*OTHER_TRACERS, *RECORD_FLAGS], help="a name may be repeated"
    )
    parser.add_argument("--kernscope", type=Path, default=RELEASE_BUILD)
    parser.add_argument(
        "--baseline", type=Path, help=f"another build, for light{BASELINE} and so on"
    )
    parser.add_argument("--nsys", default="nsys")
    parser.add_argument("--workloads", nargs="+", default=TIMED_WORKLOADS)
    parser.add_argument("--seconds", type=float, default=30, help="for each workload")
    parser.add_argument("--repeats", type=int, default=1, help="timed runs in each turn")
    options = parser.parse_args()
    if REFERENCE not in options.tracers:
        options.tracers.insert(0, REFERENCE)

    with tempfile.TemporaryDirectory() as folder:
        labels = start(options, Path(folder))
        print(*(f"{label}: pid {worker.process.pid}" for worker, label in labels.items()), sep=", ")

        print(f"The median of what each tracer adds to `{REFERENCE}`, with its 95% interval")
        for name in options.workloads:
            print_times(name, measure(labels, name, options))
        finish(labels)


if __name__ == "__main__":
    main()
