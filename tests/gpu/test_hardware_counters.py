"""A GPU's counters have one client at a time, so run these in one process."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

COMPARED = "smsp__inst_executed.sum,dram__bytes_read.sum,dram__bytes_write.sum"


def test_values_agree_with_ncu(kernscope, nvcc, query):
    if not shutil.which("ncu"):
        pytest.skip("needs ncu")
    program = [nvcc("bounds"), "1"]
    options = "--clock-control none --cache-control none --csv --print-units base --metrics".split()
    lines = subprocess.check_output(["ncu", *options, COMPARED, *program], text=True).splitlines()
    rows = csv.DictReader(line for line in lines if line.startswith('"'))
    theirs = {
        (row["Kernel Name"], row["Metric Name"]): float(row["Metric Value"].replace(",", ""))
        for row in rows
    }
    kernscope("record", "-o", "out", "--counters", COMPARED, "--replay", "--", *program)
    sql = "SELECT k.name, c.name, value FROM counters c JOIN kernels k USING (correlation_id)"
    ours = {(kernel, name): value for kernel, name, value in query(sql)}
    instructions, *traffic = COMPARED.split(",")
    for kernel in ["copy", "gemm", "reduce"]:
        moved = [sum(values[kernel, name] for name in traffic) for values in (ours, theirs)]
        print(kernel, ours[kernel, instructions], theirs[kernel, instructions], *moved)
        assert ours[kernel, instructions] == theirs[kernel, instructions]
        assert moved[0] == pytest.approx(moved[1], rel=0.05)


@pytest.mark.parametrize(
    "method, preset, options", [("spread", "memory", []), ("replayed", "roofline", ["--replay"])]
)
def test_the_report_says_what_bounds_each_kernel(kernscope, nvcc, report, method, preset, options):
    passes = json.loads(kernscope("counters", "--passes", preset, "--json").stdout)["passes"]
    count = 1 if options else 2 * passes
    done = kernscope(
        "record", "-o", "out", "--counters", preset, *options, "--", nvcc("bounds"), count
    )
    print(done.stderr)
    assert done.stdout == f"{count}\n" and "warning" not in done.stderr
    kernels = {it["name"]: it for it in report()["counted_kernels"]}
    print(passes, [(name, it["bound"], it["peak_pct"]) for name, it in kernels.items()])
    bounds = {name: it["bound"] for name, it in kernels.items()}
    assert bounds == {"copy": "memory", "gemm": "compute", "reduce": "memory", "tiny": "latency"}
    gemm = kernels["gemm"]
    assert gemm["method"] == method
    assert kernels["copy"]["counters"]["dram_pct"]["mean"] > 60
    if preset == "roofline":
        assert gemm["roofline"]
        assert gemm["counters"]["fp32_flops"]["mean"] == pytest.approx(2 * 2048**3, rel=0.01)


def test_chosen_launches_are_counted_among_others(kernscope, nvcc, query):
    options = ["--counters", COMPARED, "--kernel", "copy|tiny"]
    done = kernscope("record", "-o", "out", *options, "--", nvcc("bounds"), 20)
    assert done.stdout == "20\n" and "warning" not in done.stderr

    assert query("""SELECT name, count(*), total(flags LIKE '%disturbed%'), min(duration_ns) > 0,
        sum(correlation_id IN (SELECT correlation_id FROM counters))
        FROM kernels GROUP BY 1 ORDER BY 1""") == [
        ("copy", 20, 20, 1, 20),
        ("gemm", 20, 0, 1, 0),
        ("reduce", 20, 0, 1, 0),
        ("tiny", 20, 20, 1, 20),
    ]


def test_kernels_inside_a_pytorch_graph_are_counted(kernscope, script, query):
    program = [sys.executable, script("sampled", "triton")]
    done = kernscope("record", "-o", "out", "--counters", COMPARED, "--", *program)
    assert "kernel by kernel" in done.stderr and "not counted" not in done.stderr

    assert query("""SELECT count(*), count(DISTINCT value) FROM counters c
        JOIN kernels k USING (correlation_id)
        WHERE k.name = 'gather_rows' AND c.name = 'smsp__inst_executed.sum'""") == [(20, 1)]


@pytest.mark.parametrize(
    "graph, flags, counted_launches, said",
    [
        ("plain", [], 5, "kernel by kernel"),
        ("plain", ["--replay", "--launches=1-2"], 2, "kernel by kernel"),
        ("child", [], 5, "kernel by kernel"),
        ("changed", [], 2, "changed the graph"),
        ("host", [], 0, "more than kernels"),
        ("plain", ["--level=api"], 0, "needs --level light"),
    ],
)
def test_counting_in_a_graph_keeps_its_result(
    kernscope, nvcc, query, graph, flags, counted_launches, said
):
    program = [nvcc("counted_graphs"), graph]
    done = kernscope("record", "-o", "out", "--counters", COMPARED, *flags, "--", *program)

    assert done.stdout == subprocess.check_output(program, text=True)
    assert said in done.stderr and "no record" not in done.stderr
    assert query("""SELECT count(*), total(correlation_id IN (SELECT correlation_id FROM counters))
        FROM kernels WHERE name = 'cluster'""") == [(5, counted_launches)]


def test_sampling_sees_the_traffic_of_kernels(kernscope, nvcc, query):
    done = kernscope("record", "-o", "out", "--sample", "--", nvcc("bounds"), 400)
    peaks = dict(query("SELECT name, max(value) FROM counters GROUP BY 1"))
    print(peaks, done.stderr, query("SELECT name, count(*) FROM counters GROUP BY 1"))
    assert peaks["sm_active"] > 90 and peaks["power"] > 20
    [(unit,)] = query("SELECT DISTINCT unit FROM counters WHERE name = 'dram_read'")
    assert peaks["dram_read"] > {"byte/s": 1e11, "%": 3}[unit]
    assert query("SELECT count(*), total(flags LIKE '%disturbed%') FROM kernels") == [(1600, 0)]


def test_the_example_walks_every_counter(kernscope, nvcc, rust_examples):
    tool, variables = f"--tool={rust_examples}/libcounters.so", os.environ | {"BATCH": "256"}
    said = kernscope("record", "-o", "out", tool, "--", nvcc("bounds"), "tiny", 100, env=variables)
    print(said.stderr)
    assert re.search(
        r"counters: (\d+) of \1 tried, [1-9]\d+ exact, \d+ with no value, 0 wrong", said.stderr
    )
