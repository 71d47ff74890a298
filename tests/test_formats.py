"""Exports as their real readers see them, and imports as users save them."""

import csv
import gzip
import json
import os
import re
import shutil
import sqlite3
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pyarrow.dataset
import pytest

TOOLS = Path(__file__).resolve().parent.parent / ".tools"
ODD = '=a"b\\c,d\ne<核>'
TOTALS = "SELECT count(*), sum(duration_ns), min(start_ns) FROM kernels"


@pytest.fixture
def totals(kernscope, steps, query):
    """Records 30 kernels with counters and an oddly named range as `out`."""
    words = [steps, f"push={ODD}", "launch=30", "count", "pop"]
    kernscope("record", "-o", "out", "--counters=cpu_time", "--", *words)
    return query(TOTALS)[0]


def installed(path):
    if not (TOOLS / path).exists():
        pytest.skip("needs scripts/setup")
    return TOOLS / path


def test_hta_analyses_each_rank(kernscope, steps, query, tmp_path):
    for rank in "01":
        place = {"RANK": rank, "WORLD_SIZE": "2", "MASTER_ADDR": "a", "MASTER_PORT": "1"}
        words = [steps, "push=ProfilerStep#1", f"launch=2{rank}", "count", "pop"]
        kernscope("record", "-o", "out", "--", *words, env=os.environ | place)
    kernscope("export", "out", "-o", "ranks.json.gz")
    script = """
import json, sys
from hta.trace_analysis import TraceAnalysis
it = TraceAnalysis(trace_dir=sys.argv[1])
times = it.get_temporal_breakdown(visualize=False)["compute_time(us)"].tolist()
launches = it.get_cuda_kernel_launch_stats([0, 1], include_memory_events=False, visualize=False)
print(json.dumps([times, [len(launches[rank]) for rank in (0, 1)]]))"""
    words = [installed("hta/bin/python"), "-c", script, tmp_path / "ranks.json.gz"]
    times, launches = json.loads(
        subprocess.check_output(words, env={"HTA_DISABLE_NS_ROUNDING": "1"}).splitlines()[-1]
    )
    assert launches == [20, 21]
    ours = query("SELECT sum(duration_ns) / 1e3 FROM kernels GROUP BY rank")
    assert times == pytest.approx([us for (us,) in ours], abs=1)


def test_strict_parsers_read_the_json(kernscope, totals, tmp_path):
    kernscope("export", "out", "-o", "t.json.gz")
    events = json.loads(gzip.decompress((tmp_path / "t.json.gz").read_bytes()))["traceEvents"]
    kernels = [it for it in events if it.get("cat") == "kernel"]
    assert len(kernels) == 30 and all(it["args"]["cpu_time"] > 0 for it in kernels)
    assert [it["name"] for it in events if it.get("cat") == "user_annotation"] == [ODD]
    kernscope("export", "out", "-o", "t_results.json")
    [process] = json.loads((tmp_path / "t_results.json").read_bytes())["rocprofiler-sdk-tool"]
    [*_, last] = process["buffer_records"]["kernel_dispatch"]
    assert process["kernel_symbols"][last["dispatch_info"]["kernel_id"]]["kernel_name"] == "add"
    assert process["strings"]["buffer_records"][last["kind"]]["kind"] == "KERNEL_DISPATCH"
    assert [it["value"] for it in process["strings"]["marker_api"]] == [ODD]
    assert len(process["callback_records"]["counter_collection"]) == 30


def test_sqlite_and_arrow_read_the_tables(kernscope, totals, tmp_path):
    kernscope("export", "out", "-o", "t.db")
    sql = "SELECT count(*), sum(duration), min(start) FROM kernels"
    said = subprocess.check_output(["sqlite3", tmp_path / "t.db", sql], text=True)
    assert said.strip() == "|".join(map(str, totals))
    db = sqlite3.connect(tmp_path / "t.db")
    assert db.execute("SELECT name, total_calls FROM top_kernels").fetchall() == [("add", 30)]
    assert db.execute("SELECT count(*) FROM counters_collection").fetchone() == (30,)
    assert db.execute("SELECT count(*) FROM kernels JOIN regions USING (stack_id)").fetchone() == (
        30,
    )
    kernscope("export", "out", "-o", "t.parquet")
    kernels = pyarrow.dataset.dataset(tmp_path / "t.parquet/kernels").to_table()
    assert (len(kernels), sum(kernels["duration_ns"].to_pylist())) == totals[:2]


def test_names_and_columns_are_rocprofv3s(kernscope, totals, shared_data, tmp_path):
    def columns(path):
        db = sqlite3.connect(f"file:{path}?immutable=1", uri=True)
        views = db.execute("SELECT name FROM sqlite_master WHERE type = 'view'").fetchall()
        return {
            name: [it[0] for it in db.execute(f"SELECT * FROM {name}").description]
            for (name,) in views
        }

    kernscope("export", "out", "-o", "t.db")
    assert columns(tmp_path / "t.db") == columns(shared_data / "rocprofv3/mi300x-gemm_results.db")
    kernscope("export", "out", "-o", "t.csv")
    for (
        stem
    ) in "kernel_trace hip_api_trace counter_collection agent_info memory_allocation_trace".split():
        [ours], theirs = (
            tmp_path.glob(f"t.csv/*_{stem}.csv"),
            max(shared_data.rglob(f"*_{stem}.csv")),
        )
        assert ours.read_text().splitlines()[0] == theirs.read_text().splitlines()[0]


def test_a_formula_stays_text_in_csv(kernscope, totals, tmp_path):
    kernscope("export", "out", "-o", "t.csv")
    [markers], [stats] = (
        tmp_path.glob(f"t.csv/*_{it}.csv") for it in ("marker_api_trace", "kernel_stats")
    )
    assert [row["Function"] for row in csv.DictReader(markers.open(newline=""))] == [f"'{ODD}"]
    [row] = csv.DictReader(stats.open())
    assert (row["Calls"], row["TotalDurationNs"], row["Percentage"]) == (
        "30",
        str(totals[1]),
        "100.00",
    )


def test_otf2_print_validates_the_archive(kernscope, totals, tmp_path):
    if not shutil.which("otf2-print"):
        pytest.skip("needs otf2-print")
    kernscope("export", "out", "-o", "t.otf2")
    done = subprocess.run(
        ["otf2-print", "-A", "-Werror", tmp_path / "t.otf2/traces.otf2"],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    enters, leaves = (
        re.findall(rf'{it} +\d+ +(\d+) +Region: "add"', done.stdout) for it in ("ENTER", "LEAVE")
    )
    assert (len(enters), sum(map(int, leaves)) - sum(map(int, enters))) == totals[:2]
    assert len(re.findall(r"\nMETRIC +\d.*cpu_time", done.stdout)) == 30


def test_saved_perfetto_queries_work(kernscope, totals, pfquery):
    kernscope("export", "out", "-o", "t.pftrace", "--format=perfetto-rocprofv3")
    sql = """SELECT count(*), sum(extract_arg(arg_set_id, 'debug.delta_ns')), min(ts) FROM slice
        JOIN track ON track.id = track_id WHERE category = 'kernel_dispatch' AND track.name LIKE 'STREAM [%'"""
    assert pfquery("t.pftrace", sql.replace("\n", " ").replace("(arg_set", "(slice.arg_set")) == [
        list(map(str, totals))
    ]
    assert (
        pfquery("t.pftrace", "SELECT name FROM stats WHERE value > 0 AND severity != 'info'") == []
    )


def test_a_flame_graph_has_all_device_time(kernscope, totals, tmp_path):
    kernscope("export", "out", "-o", "t.folded", "--kernel=add")
    assert (tmp_path / "t.folded").read_text() == f"{ODD.replace(chr(10), ' ')};add {totals[1]}\n"
    kernscope("export", "out", "-o", "t.svg")
    assert "e<核>" in "".join(ElementTree.parse(tmp_path / "t.svg").getroot().itertext())


def test_a_trace_goes_through_traced(kernscope, steps, pfquery, tmp_path_factory):
    kernscope(
        "record", "-o", "out", "--", steps, f"push={'x' * 3000}", "launch=3000", "finish", "pop"
    )
    folder = tmp_path_factory.mktemp("s")
    sockets = {f"PERFETTO_{it}_SOCK_NAME": str(folder / it) for it in ("PRODUCER", "CONSUMER")}
    words, variables = ["export", "out", "--perfetto-backend=system", "-o"], os.environ | sockets
    assert "no traced answers" in kernscope(*words, "a.pftrace", env=variables, status=1).stderr
    with subprocess.Popen(
        [installed("bin/traced"), *sockets.values()], stdout=subprocess.PIPE
    ) as traced:
        try:
            traced.stdout.readline()
            whole = kernscope(*words, "a.pftrace", "--perfetto-shmem-size-hint=16", env=variables)
            cut = kernscope(*words, "b.pftrace", "--perfetto-buffer-size=64", env=variables)
        finally:
            traced.kill()
    assert "warning" not in whole.stderr and "did not fit" in cut.stderr
    sql = "SELECT sum(category = 'kernel'), max(length(name)) FROM slice"
    assert pfquery("a.pftrace", sql) == [["3000", "3000"]]
    assert 0 < int(pfquery("b.pftrace", sql)[0][0]) < 3000


def as_saved(rows, separator=",", newline="\n"):
    return "".join(separator.join(row) + newline for row in rows)


SAVINGS = {
    "mark and CRLF": lambda rows: as_saved(rows, newline="\r\n").encode("utf-8-sig"),
    "tabs in UTF-16": lambda rows: as_saved(rows, "\t").encode("utf-16"),
    "title and gaps": lambda rows: as_saved(
        [["Run 7"], [], *rows[:3], [""] * 5, *rows[3:]], ";"
    ).encode(),
    "other columns": lambda rows: as_saved([["note", *reversed(row)] for row in rows]).encode(),
    "gzip": lambda rows: gzip.compress(as_saved(rows).encode()),
}


def test_csv_is_read_as_users_save_it(kernscope, totals, query, tmp_path):
    kernscope("export", "out", "-o", "t.csv")
    rows = list(csv.reader(next(tmp_path.glob("t.csv/*_kernel_trace.csv")).open()))
    for name, save in SAVINGS.items():
        (tmp_path / name).write_bytes(save(rows))
        assert query(TOTALS, name) == [totals], name
    rows[2][9] = "1.79E+18"
    (tmp_path / "rounded").write_text(as_saved(rows, newline="\r\n"))
    said = kernscope("import", "rounded", "-o", "new", status=1).stderr
    assert "line 3: Start_Timestamp is `1.79E+18`" in said and not (tmp_path / "new").exists()


def test_json_with_sorted_keys_reads_the_same(kernscope, totals, query, tmp_path):
    for name in ["t.json", "t_results.json"]:
        kernscope("export", "out", "-o", name)
        text = json.dumps(json.loads((tmp_path / name).read_text()), sort_keys=True, indent=1)
        (tmp_path / name).write_text(text)
        assert query(TOTALS, name) == [totals]


def test_a_later_rocpd_schema_is_refused_by_its_version(kernscope, totals, tmp_path):
    kernscope("export", "out", "-o", "t.db")
    db = sqlite3.connect(tmp_path / "t.db", isolation_level=None)
    [(suffix,)] = db.execute("SELECT value FROM rocpd_metadata WHERE tag = 'uuid'")
    for version, status in [("3.0.3", 0), ("4.1", 1)]:
        db.execute(f"UPDATE rocpd_metadata{suffix} SET value = ? WHERE id = 1", [version])
        said = kernscope("report", "t.db", status=status).stderr
    assert "version 4.1" in said


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "empty"),
        (b'{"a": 1}', "neither Kineto's nor rocprofv3's"),
        (b'{"traceEvents": [{"args": ' + b"[" * 9999, "128"),
        (gzip.compress(b'{"traceEvents": [' + b" " * (1 << 26)), "limit"),
        (b'Kind,Kernel_Name,Start_Timestamp,End_Timestamp\n"' + b"a" * (17 << 20), "limit"),
    ],
    ids=range(5),
)
def test_bad_files_are_refused_with_the_cause(kernscope, tmp_path, content, cause):
    (tmp_path / "bad").write_bytes(content)
    assert cause in kernscope("import", "bad", "-o", "out", status=1).stderr
    assert os.listdir(tmp_path) == ["bad"]


def test_no_variable_off_the_allow_list_is_imported(kernscope, shared_data, query):
    source = shared_data / "rocprofv3/mi300x-gemm_results.db"
    db = sqlite3.connect(f"file:{source}?immutable=1", uri=True)
    assert "PATH" in json.loads(
        db.execute("SELECT environment FROM rocpd_info_process").fetchone()[0]
    )
    assert "PATH" not in str(query("SELECT * FROM processes", source))
