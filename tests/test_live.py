"""Recordings that stay on: the flight recorder, triggers, the budget and live control."""

import json
import os
import pty
import re
import signal
import stat
import subprocess
import time
import urllib.request

import pytest

KERNELS = "SELECT count(*) FROM kernels"


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*.seg"))


@pytest.fixture
def status(kernscope, until):
    """The one process of the job that writes `out`, once it is under way."""

    def read():
        said = kernscope("ctl", "status", "out", "--json", status=None).stdout
        return [
            it for it in json.loads(said or '{"processes": []}')["processes"] if it["has_runtime"]
        ]

    return lambda: until(read)[0]


@pytest.mark.parametrize("limit", ["--last=500ms", "--max-size=64K"])
def test_the_flight_recorder_keeps_the_end_and_the_totals(
    kernscope, steps, query, report, pfquery, tmp_path, limit
):
    kernscope("record", "-o", "out", limit, "--", steps, "push=all", "rounds=2000", "pop")
    [(kept, linked)] = query(
        "SELECT count(*), sum(correlation_id IN (SELECT correlation_id FROM calls)) FROM kernels"
    )
    assert 0 < kept < 30_000 and linked >= kept - 40
    assert "last" in limit or size(tmp_path / "out") <= 64 << 10
    found = report()
    assert [(it["name"], it["count"]) for it in found["whole_run"]] == [
        ("add", {"value": 40_000, "error": 0})
    ]
    assert len(found["warnings"]) == 1 and "deleted" in found["warnings"][0]
    assert query("SELECT bytes FROM allocations") == [(64,)] and query(
        "SELECT name FROM markers"
    ) == [("all",)]
    kernscope("export", "out", "-o", "t.pftrace")
    assert (
        pfquery("t.pftrace", "SELECT name FROM stats WHERE value > 0 AND severity != 'info'") == []
    )


def test_a_hang_does_not_push_out_what_came_before(kernscope, steps, query):
    kernscope(
        "record", "-o", "out", "--last=200ms", "--", steps, "launch=9", "finish", "sleep=2200"
    )
    assert query(KERNELS) == [(9,)]


def test_processes_that_ended_long_ago_are_deleted_and_counted(kernscope, steps, query):
    script = f"{steps} launch=1 finish; sleep 1; {steps} launch=2 finish"
    said = kernscope("record", "-o", "out", "--last=600ms", "--", "sh", "-c", script).stderr
    assert query(KERNELS) == [(2,)] and "all of 1 earlier" in said


@pytest.mark.parametrize(
    "options, kernels",
    [
        ("--paused", 0),
        ("--start-on=solve", 2 + 4 + 8 + 16),
        ("--stop-on=solve", 1 + 2),
        ("--start-on=solve --stop-on=solve", 2),
        ("--steps=1-2", 8 + 16),
        ("--steps=0", 4),
    ],
)
def test_markers_start_and_stop_recording(kernscope, steps, query, options, kernels):
    program = "launch=1 push=solve launch=2 pop" + "".join(
        f" push=step launch={n} pop" for n in (4, 8, 16)
    )
    done = kernscope(
        "record", "-o", "out", *options.split(), "--", steps, *program.split(), "count"
    )
    assert (done.stdout, query(KERNELS)) == ("31\n", [(kernels,)])


def test_a_delay_and_a_duration_make_a_window(kernscope, steps, query):
    done = kernscope(
        "record",
        "-o",
        "out",
        "--delay=1500ms",
        "--duration=300ms",
        "--",
        steps,
        "bursts=2500",
        "count",
    )
    [(kept, span_ns)] = query("SELECT count(*), max(start_ns) - min(start_ns) FROM kernels")
    assert 0 < kept < int(done.stdout) / 2 and span_ns < 1e9


def test_totals_under_a_budget_are_estimates_with_an_error(kernscope, steps, query, report):
    done = kernscope("record", "-o", "out", "--budget=2%", "--", steps, "bursts=5000", "count")
    found, truth = report(), int(done.stdout)
    [count] = [it["count"] for it in found["whole_run"]]
    assert query(KERNELS)[0][0] < truth * 0.7 and "Sampled under a budget" in str(found["warnings"])
    # Twice the error, so that chance does not fail it.
    assert abs(count["value"] - truth) <= 2 * count["error"]
    assert "Estimates" in kernscope("report", "out").stdout


def test_ctl_starts_stops_and_copies_a_running_job(
    kernscope, background, steps, query, status, until, tmp_path
):
    job = background("--paused", "--", steps, "until=end", "count", stdout=subprocess.DEVNULL)
    assert (status()["paused_by"], status()["kernels"]) == ("the settings", 0)
    [run] = (json.loads(path.read_text()) for path in (tmp_path / "out/runs").iterdir())
    assert stat.S_IMODE(os.stat(run["spool"]).st_mode) == 0o700
    kernscope("ctl", "start", "out")
    until(lambda: status()["kernels"])
    assert re.search(r"recording\n\n.*\n.* add\n", kernscope("top", "out", "--every=300ms").stdout)
    kernscope("ctl", "stop", "out")
    assert "paused by kernscope ctl" in kernscope("ctl", "status", "out").stdout
    copy = kernscope("ctl", "snapshot", "out").stdout.strip()
    said = kernscope("report", copy).stdout
    assert "taken on request" in said and "Cut short" not in said
    assert "ends with its command" in kernscope("ctl", "end", "out", status=1).stderr
    (tmp_path / "end").touch()
    assert job.wait() == 0 and query(KERNELS, copy) == query(KERNELS) != [(0,)]
    assert "no kernscope of yours" in kernscope("ctl", "stop", "out", status=1).stderr


def test_top_redraws_on_a_terminal_until_the_job_ends(binary, background, steps, status, tmp_path):
    background("--", steps, "until=end", stdout=subprocess.DEVNULL)
    status()
    ours, theirs = pty.openpty()
    top, seen = (
        subprocess.Popen([binary, "top", "out", "--every=300ms"], cwd=tmp_path, stdout=theirs),
        b"",
    )
    while seen.count(b"\x1b[H") < 2:
        seen += os.read(ours, 4096)
    (tmp_path / "end").touch()
    assert top.wait() == 0 and b"kernels/s" in seen


@pytest.mark.parametrize(
    "option, program, cause",
    [
        ("--snapshot-on-signal=USR1", "launch=7 finish", "on a signal"),
        ("--snapshot-on-stall=300ms", "launch=7 finish spin finish", "finished nothing for 300 ms"),
        (
            "--snapshot-on-slow-step=20x",
            "push=step launch=1 sleep=20 pop " * 6 + "push=step launch=1 sleep=900 pop",
            "a step of pid",
        ),
    ],
    ids=["signal", "stall", "step"],
)
def test_snapshots_are_taken_by_themselves(
    background, steps, query, report, status, until, tmp_path, option, program, cause
):
    job, copy = (
        background(option, "--", steps, *program.split(), "await=end"),
        "out-snapshot-1.kscope",
    )
    if "signal" in option:
        until(lambda: status()["kernels"] == 7)
        job.send_signal(signal.SIGUSR1)
    until((tmp_path / copy).exists)
    found = report(copy)
    assert cause in str(found["warnings"]) and query(KERNELS, copy) == [(7,)] and job.poll() is None
    assert ("spin" in str(found["post_mortems"])) == ("stall" in option)


def test_metrics_are_written_and_served(background, steps, until, tmp_path):
    job = background(
        "--prometheus=m.prom", "--prometheus-port=0", "--", steps, "launch=7", "finish", "await=end"
    )
    address = job.stderr.readline().split()[-1]
    until(lambda: 'kernel="add"} 7\n' in (tmp_path / "m.prom").read_text())
    served = (
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).read().decode()
    )
    assert address.startswith("http://127.0.0.1:") and re.search(
        r'allocated_bytes\{pid="\d+",device="0"\} 64\n', served
    )


def test_env_records_programs_with_no_wrapper(binary, kernscope, steps, query, report, tmp_path):
    script = f'eval "$({binary} env -o out --last 1h --linger 60s)"; cd /; {steps} launch=3 finish; sleep 0.3; {steps} launch=4 finish'
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True, capture_output=True)
    assert (
        query(KERNELS + " GROUP BY pid ORDER BY 1") == [(3,), (4,)] and report()["warnings"] == []
    )
    [run] = (json.loads(path.read_text()) for path in (tmp_path / "out/runs").iterdir())
    kernscope("ctl", "end", "out")
    time.sleep(0.1)
    assert not os.path.exists(run["spool"])


@pytest.mark.parametrize(
    "words", ["--budget=0", "--max-size=12", "--last=60", "--paused --delay=1s", "--steps=4-2"]
)
def test_bad_settings_are_refused(kernscope, words):
    assert (
        words.split("=")[0].split()[0]
        in kernscope("record", *words.split(), "--", "true", status=2).stderr
    )
