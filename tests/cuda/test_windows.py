"""Full windows and the live view, on stand-ins. That for CUPTI aborts if it meets a busy device."""

import json
import os
import shutil

import pytest

# The host is always well ahead of the device, and never waits for it.
BUSY_UNTIL_STOPPED = """
    work = kernel("work", 1000)
    while not os.path.exists("stop"):
        launch(work, STREAM, times=20)
        while cuda.stand_in_backlog_ms() > 50:
            time.sleep(0.001)
"""


@pytest.fixture(autouse=True)
def cupti(cc, stand_in, monkeypatch):
    monkeypatch.setenv("KERNSCOPE_CUPTI", str(cc("tests/cuda/cupti.c", "-shared", "-fPIC")))


@pytest.fixture
def status(kernscope):
    """The state of the one process of the recording, or nothing before it has begun."""

    def read():
        done = kernscope("ctl", "status", "--json", "out", status=None)
        processes = json.loads(done.stdout)["processes"] if done.returncode == 0 else []
        return processes[0] if processes else {}

    return read


@pytest.fixture
def finish(tmp_path):
    def run(job):
        (tmp_path / "stop").touch()
        said = job.communicate()[1]
        assert job.returncode == 0, said
        return said

    return run


@pytest.mark.parametrize("stream", ["None", "c_void_p(2)"], ids=["legacy", "per-thread"])
def test_a_budget_drains_the_device_before_cupti_comes(
    background, program, status, until, finish, stream
):
    job = background("--budget=50%", *program(BUSY_UNTIL_STOPPED.replace("STREAM", stream)))
    until(lambda: status().get("windows", 0) >= 3 and status()["kernels"] > 100)

    assert "CUPTI is in" in finish(job)


def test_ctl_opens_a_window_which_ends_by_itself(
    background, kernscope, program, status, until, finish
):
    job = background("--level=watch", *program(BUSY_UNTIL_STOPPED.replace("STREAM", "None")))
    until(lambda: status().get("is_watched"))
    assert status()["windows"] == 0

    done = kernscope("ctl", "window", "--duration=200ms", "out")
    assert "timing every kernel of 1 process for 200" in done.stderr
    until(lambda: not status()["is_in_window"])

    kernels = status()["kernels"]
    until(lambda: status()["kernels"] > kernels + 100)
    assert status()["windows"] == 1 and "CUPTI is in" in finish(job)


def test_the_wait_for_a_window_is_not_blamed_on_the_program(
    background, kernscope, program, status, until, finish, report
):
    script = """
        work = kernel("work", 1000)
        while not os.path.exists("stop"):
            launch(work, times=10), cuda.cuCtxSynchronize()
    """

    job = background("--level=watch", *program(script))
    until(lambda: status().get("kernels", 0) > 300)
    kernscope("ctl", "window", "--duration=50ms", "out")
    until(lambda: not status()["is_in_window"])
    kernels = status()["kernels"]
    until(lambda: status()["kernels"] > kernels + 300)
    finish(job)

    # The stand-in for CUPTI takes 20 ms to come in, during which the launches are held back.
    [device] = report()["ranks"][0]["devices"]
    assert device["idle_causes"]["tracer"] > 10e6


@pytest.mark.parametrize("is_launch_seen", [True, False])
def test_no_window_opens_beside_a_persistent_kernel(watch, query, is_launch_seen):
    done = watch(
        f"""
        from kernscope import _library
        _library.load().kernscope_resume() if {is_launch_seen} else None
        launch(kernel("persistent", 1_000_000_000), new_stream())
        _library.load().kernscope_resume()

        tiny = kernel("tiny", 1)
        for _ in range(200):
            launch(tiny), cuda.cuStreamSynchronize(None), time.sleep(0.01)
        """,
        "--budget=100%",
        "--paused",
    )

    assert "CUPTI is in" not in done.stderr
    assert query("SELECT count(*) FROM kernels WHERE name = 'tiny'") == [(200,)]


def test_a_slow_step_opens_a_window(background, program, status, until, finish, tmp_path):
    script = """
        import kernscope
        work = kernel("work", 100)
        while not os.path.exists("stop"):
            with kernscope.range("step"):
                launch(work), cuda.cuStreamSynchronize(None)
                time.sleep(3 if os.path.exists("slow") else 0.005)
    """
    job = background("--level=watch", "--window-on-slow-step=2.9s", *program(script))
    until(lambda: status().get("kernels", 0) > 20)
    assert status()["windows"] == 0

    (tmp_path / "slow").touch()
    until(lambda: status()["windows"] == 1)
    finish(job)


def test_a_hang_shows_live_and_gets_its_snapshot(background, program, status, until, tmp_path):
    script = """
        launch(kernel("first", 300_000))
        launch(kernel("work", 1000), times=200)
        cuda.cuGraphLaunch(kernel("graph", 1_000_000_000), None)
        cuda.cuStreamSynchronize(None)
    """
    background("--level=watch", "--snapshot-on-stall=1s", *program(script))
    until(lambda: status().get("kernels") == 201)

    state = status()
    assert (state["unfinished_kernels"], state["oldest_unfinished"]["name"]) == (1, "CUDA graph 1")
    assert {name: runs for name, runs, _ in state["totals"]} == {"first": 1, "work": 200}
    assert state["busy_ns"]["0"] == pytest.approx(500e6, rel=0.1)
    until((tmp_path / "out-snapshot-1.kscope").exists)


def test_the_flight_recorder_counts_every_launch(watch, query, report):
    script = """
        work = kernel("work", 100)
        for _ in range(150):
            launch(work, times=100), time.sleep(0.02)
        cuda.cuCtxSynchronize()
    """
    watch(script, "--last=500ms")

    [work] = report()["whole_run"]
    assert query("SELECT count(*) < 15000 FROM kernels") == [(1,)]
    assert work["count"] == {"value": 15000, "error": 0}
    assert work["total_ns"]["value"] == pytest.approx(1.5e9, rel=0.15)


def test_windows_are_refused_where_every_kernel_is_timed(kernscope):
    done = kernscope("record", "--window-on-slow-step=3x", "--", "true", status=None)

    assert done.returncode != 0 and "needs --level watch or --budget" in done.stderr


@pytest.mark.parametrize("flag", ["--level=light", "--level=api", "--budget=50%"])
def test_cupti_is_left_to_proton(kernscope, program, cc, query, tmp_path, flag):
    (tmp_path / "empty.c").touch()
    shutil.copy(cc(tmp_path / "empty.c", "-shared"), tmp_path / "libproton.so")
    script = """
        work = kernel("work", 1000)
        for _ in range(150):
            launch(work, times=10), cuda.cuStreamSynchronize(None)
    """
    command = program(script)
    main = tmp_path / "main.py"
    main.write_text('import ctypes; ctypes.CDLL("./libproton.so")\n' + main.read_text())
    said = kernscope("record", "-o", "out", flag, *command).stderr

    assert "imported Triton's Proton" in said and "CUPTI is in" not in said
    assert query("SELECT count(*), max(flags LIKE '%estimated%') FROM kernels") == [(1500, 1)]


@pytest.mark.parametrize("users_folder", [None, "/their/own"])
def test_a_proton_that_comes_late_is_sent_to_our_cupti(
    kernscope, program, monkeypatch, users_folder
):
    if users_folder:
        monkeypatch.setenv("TRITON_CUPTI_LIB_PATH", users_folder)
    script = """
        os.putenv("SET_LATER", "kept")
        os.system('readlink -m "$TRITON_CUPTI_LIB_PATH/libcupti.so"; echo $SET_LATER')
    """
    done = kernscope("record", "-o", "out", *program(script))

    file = f"{users_folder}/libcupti.so" if users_folder else os.environ["KERNSCOPE_CUPTI"]
    assert done.stdout.splitlines() == [file, "kept"]


def test_the_api_level_records_questions_without_cupti(kernscope, program, query):
    script = """
        for _ in range(3):
            cuda.cuCtxGetDevice(byref(c_void_p()))
        cuda.cuKernelGetName(byref(c_void_p()), None)
    """
    kernscope("record", "-o", "out", "--level=api", *program(script))

    assert query("SELECT name, result, count(*) FROM calls GROUP BY 1, 2 ORDER BY 1") == [
        ("cuCtxGetDevice", 0, 3),
        ("cuKernelGetName", 400, 1),
    ]


@pytest.mark.parametrize("flag, is_whole", [("--level=light", True), ("--delay=1s", False)])
def test_graphs_are_timed_as_wholes_only_from_the_start(kernscope, program, flag, is_whole):
    """The real CUPTI crashes on a graph that was built before it had those records."""
    done = kernscope("record", "-o", "out", "--whole-graphs", flag, *program("time.sleep(3)"))

    assert ("Graphs are timed as wholes" in done.stderr) == is_whole
    assert ("node by node" in done.stderr) != is_whole
