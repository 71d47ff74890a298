"""Whatever befalls a recording, the program is unharmed and every loss is counted.

KERNSCOPE_KILLS says how many kills to try.
"""

import os
import random
import resource
import shutil
import signal
import subprocess
import time

import pytest

KERNELS = "SELECT count(*) FROM kernels"


@pytest.mark.parametrize("seed", range(int(os.environ.get("KERNSCOPE_KILLS", 9))))
def test_a_kill_at_any_moment_leaves_all_that_was_complete(
    background, steps, query, tmp_path, seed
):
    chance, victim = random.Random(seed), ["program", "kernscope", "both"][seed % 3]
    job = background("--", steps, "pid", "until=end")
    pid, first = int(job.stdout.readline()), job.stdout.readline()
    time.sleep(chance.uniform(0, 0.6))
    killed_ns = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
    os.kill({"program": pid, "kernscope": job.pid, "both": -job.pid}[victim], signal.SIGKILL)
    time.sleep(chance.uniform(0, 0.1))
    (tmp_path / "end").touch()
    rounds = [tuple(map(int, line.split())) for line in [first, *job.stdout]]
    assert job.wait() == -signal.SIGKILL
    due = [done for done, at_ns in rounds if victim == "kernscope" or at_ns < killed_ns - 250e6]
    [(launches, unique, kernels)] = (
        query(f"""SELECT count(*), count(DISTINCT correlation_id), ({KERNELS})
        FROM calls WHERE name = 'clEnqueueNDRangeKernel'""")
    )
    assert rounds[-1][0] <= launches == unique <= rounds[-1][0] + 20
    assert max(due, default=0) <= kernels <= launches


def test_a_file_size_limit_only_delays_the_records(kernscope, steps, query):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))

    program = ["prlimit", "--fsize=unlimited", steps, "rounds=300", "count", "exit=4"]
    done = kernscope("record", "-o", "out", "--", *program, status=4, preexec_fn=limit)
    assert done.stdout.endswith("\n6000\n") and "File too large" in done.stderr
    assert query(KERNELS) == [(6000,)]


def test_a_limit_on_the_program_too_does_not_end_it(kernscope, steps):
    done = kernscope(
        "record",
        "-o",
        "out",
        "--",
        "prlimit",
        "--fsize=100000",
        steps,
        "platforms",
        "exit=4",
        status=4,
    )
    assert "was not recorded" in done.stderr


def test_a_full_disk_is_told(binary, steps, tmp_path):
    script = f"""mount -t tmpfs -o size=32k none disk && echo mounted
        {binary} record -o disk/out -- {steps} rounds=600 count exit=4; echo $?
        mount -o remount,size=9m disk; {binary} query disk/out '{KERNELS}' --format csv"""
    (tmp_path / "disk").mkdir()
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    if "mounted" not in done.stdout:
        pytest.skip("needs user namespaces, to mount a small disk")
    assert (
        done.stdout.split()[-4:] == ["12000", "4", "count(*)", "12000"]
        and "No space" in done.stderr
    )


def test_a_stalled_collector_loses_only_what_it_counts(background, steps, query):
    job = background(
        "--", steps, "launch=1", "count", "sleep=200", *["launch=1000", "finish"] * 150, "count"
    )
    job.stdout.readline()
    job.send_signal(signal.SIGSTOP)
    assert job.stdout.readline() == "150001\n"
    job.send_signal(signal.SIGCONT)
    assert job.wait() == 0
    [(kept, lost)] = query(f"SELECT ({KERNELS}), sum(count) FROM losses WHERE kind = 'kernel'")
    assert lost > 0 and kept + lost == 150001


def test_an_output_that_is_removed_is_told(background, steps, tmp_path):
    job = background("--", steps, "launch=5", "count", "await=end", "launch=5", "count", "exit=4")
    job.stdout.readline()
    shutil.rmtree(tmp_path / "out", ignore_errors=True)
    (tmp_path / "end").touch()
    out, said = job.communicate()
    assert (job.returncode, out) == (4, "10\n") and "was removed during the run" in said


@pytest.mark.parametrize(
    "program, printed, kernels",
    [
        ("forks=20 count", "8000\n", 8000),
        ("threads=1000 count", "1000\n", 1000),
        ("workers=200 launch=2 finish", "", 400),
        ("launch=5 finish close launch=5 count", "10\n", 10),
    ],
)
def test_unruly_programs_are_recorded_whole(kernscope, steps, query, program, printed, kernels):
    done = kernscope("record", "-o", "out", "--", steps, *program.split())
    assert (done.stdout, query(KERNELS)) == (printed, [(kernels,)]) and "warning" not in done.stderr


def test_a_step_of_the_wall_clock_moves_nothing(kernscope, steps, cc, query):
    stepper = cc("tests/programs/wall_step.c", "-shared", "-fPIC")
    kernscope(
        "record",
        "-o",
        "out",
        "--",
        "env",
        f"LD_PRELOAD={stepper}",
        steps,
        "launch=5",
        "sleep=1500",
        "launch=5",
        "finish",
    )
    [(count, span_ns, early)] = (
        query("""SELECT count(*), max(k.end_ns) - min(c.start_ns), sum(k.start_ns < c.start_ns)
        FROM kernels k JOIN calls c USING (correlation_id)""")
    )
    assert (count, early) == (10, 0) and 1.5e9 < span_ns < 60e9


def test_ctrl_c_is_the_programs(background, steps, query, report):
    job = background("--", steps, "launch=5", "count", "sleep=400", "say=ready", "spin", "finish")
    assert [job.stdout.readline() for _ in range(2)] == ["5\n", "ready\n"]
    time.sleep(0.3)
    os.killpg(job.pid, signal.SIGINT)
    assert job.wait() == -signal.SIGINT and query(KERNELS) == [(5,)]
    assert "spin" in str(report()["post_mortems"])
