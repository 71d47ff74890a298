"""The watch level with no GPU: on a stand-in for the driver, and on NVIDIA's own with no device."""

import os
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]

KERNELS = "SELECT name, count(*) FROM kernels GROUP BY 1 ORDER BY 1"


@pytest.fixture(params=["", "none"], ids=["general", "short"])
def watch(watch, request, monkeypatch):
    """Tries both ways through a launch's wrapper. Only one without a stack takes the short way."""
    monkeypatch.setenv("KERNSCOPE_STACKS", request.param)
    return watch


def test_every_call_is_kept_with_its_name_stream_and_size(watch, query):
    done = watch("""
        stream, add = new_stream(), kernel("_Z3addPi", 1)
        launch(add, times=3)
        cuda.cuLaunchKernelEx(byref(LaunchConfig(stream=stream)), add, None, None)
        cuda.cuGraphLaunch(kernel("graph", 50), stream)
        print(launch(None))

        device = made_by(cuda.cuMemAlloc_v2, c_uint64(1 << 33))
        pinned = made_by(cuda.cuMemHostAlloc, c_uint64(4096), 0)
        pageable = ctypes.create_string_buffer(8)
        cuda.cuMemcpyAsync(device, pageable, c_uint64(100), stream)
        cuda.cuMemcpyAsync(pinned, device, c_uint64(200), stream)
        cuda.cuMemcpyAsync(device, device, c_uint64(300), stream)
        cuda.cuMemcpyDtoH_v2(pageable, device, c_uint64(400))
        cuda.cuMemsetD32Async(device, 0, c_uint64(25), stream)
        cuda.cuMemFree_v2(device)
        cuda.cuCtxSynchronize()
    """)

    assert done.stdout == "400\n" and "warning" not in done.stderr
    assert query("SELECT name, kernel, queue, result FROM calls WHERE class LIKE '%launch'") == [
        *[("cuLaunchKernel", "add(int*)", 1, 0)] * 3,
        ("cuLaunchKernelEx", "add(int*)", 2, 0),
        ("cuGraphLaunch", "CUDA graph 1", 2, 0),
        ("cuLaunchKernel", None, 1, 400),
    ]
    assert query(KERNELS) == [("CUDA graph 1", 1), ("add(int*)", 4)]
    assert query(
        "SELECT bytes, direction, source_memory, destination_memory FROM copies ORDER BY 1"
    ) == [
        (100, "host_to_device", "pageable", "device"),
        (200, "device_to_host", "device", "pinned"),
        (300, "device_to_device", "device", "device"),
        (400, "device_to_host", "device", "pageable"),
    ]
    assert query("SELECT bytes FROM fills") == [(100,)]
    assert query("SELECT delta_bytes, memory FROM allocations") == [
        (1 << 33, "device"),
        (4096, "pinned"),
        (-1 << 33, "device"),
    ]


def test_many_kernels_on_changing_streams_are_told_apart(watch, query):
    watch("""
        kernels = [kernel(f"k{index}", 1) for index in range(600)]
        first, second = new_stream(), new_stream()
        for _ in range(40):
            for index, work in enumerate(kernels):
                if index % 3 == 0:
                    launch(work, first)
                elif index % 3 == 1:
                    cuda.cuLaunchKernelEx(byref(LaunchConfig(stream=second)), work, None, None)
                else:
                    launch(work, through=cuda.cuLaunchKernel_ptsz)
        cuda.cuCtxSynchronize()
    """)

    names = ["cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchKernel_ptsz"]
    assert set(query("SELECT kernel, name, queue, count(*) FROM calls GROUP BY 1, 2, 3")) == {
        (None, "cuCtxSynchronize", None, 1),
        *((f"k{index}", names[index % 3], 1 + index % 3, 40) for index in range(600)),
    }
    assert query("SELECT count(*), count(DISTINCT correlation_id) FROM kernels") == [(24000, 24000)]


def test_launches_get_stacks_again_in_the_next_period(kernscope, program, query):
    script = """
        work, deadline = kernel("work", 1), time.monotonic() + 8.5
        launch(work, times=5000)
        while time.monotonic() < deadline:
            launch(work, times=50), time.sleep(0.002)
    """
    kernscope("record", "-o", "out", "--level=watch", *program(script))

    [(launches, stacks)] = query("SELECT count(*), count(stack) FROM calls")
    assert 4096 < stacks <= 3 * 4096 < launches


def test_totals_are_estimated_from_few_marks(watch, query):
    done = watch("""
        short, long = kernel("short", 20), kernel("long", 200)
        # The rest queues up behind this, however slow the host is.
        launch(kernel("first", 1_500_000))
        for _ in range(2000):
            launch(short, times=3), launch(long)
        cuda.cuStreamSynchronize(None)
        print(cuda.stand_in_events_recorded())
    """)

    totals = dict(query("SELECT name, sum(duration_ns) / 1e6 FROM kernels GROUP BY 1"))
    assert totals == pytest.approx({"first": 1500, "short": 120, "long": 400}, rel=0.15)
    assert int(done.stdout) < 8000 / 10

    [(timed, estimated)] = query("SELECT sum(flags IS NULL), sum(flags = 'estimated') FROM kernels")
    assert timed > 20 and timed + estimated == 8001
    assert query("SELECT max(duration_ns) > 1e9 FROM progress") == [(1,)]


def test_one_mark_serves_for_the_time_and_for_the_number_of_launches(watch):
    done = watch("""
        work = kernel("work", 1)
        launch(work, times=20000)
        before = cuda.stand_in_events_recorded()
        for _ in range(100):
            cuda.stand_in_launch(launch_kernel, work, 300), time.sleep(0.005)
        print(cuda.stand_in_events_recorded() - before)
    """)

    # Each round needs one, and each of about 15 samples two. Checks of their own would add 75.
    assert 100 <= int(done.stdout) < 180


def test_each_stall_of_the_host_is_a_gap_on_the_device(watch, query):
    watch("""
        tiny, after = kernel("tiny", 1), kernel("after", 1)
        for _ in range(20):
            launch(tiny, times=100), time.sleep(0.005), launch(after)
    """)

    gaps = "SELECT name, start_ns - lag(end_ns) OVER (ORDER BY start_ns) AS gap_ns FROM kernels"
    assert query(f"SELECT count(*) FROM ({gaps}) WHERE name = 'after' AND gap_ns > 4.5e6") == [
        (20,)
    ]


def test_a_hang_names_the_graph_that_is_stuck(watch, query, report):
    watch(
        """
        launch(kernel("tiny", 1), times=500)
        cuda.cuGraphLaunch(kernel("fine", 10), None)
        cuda.cuGraphLaunch(kernel("stuck", 1_000_000_000), None)
        launch(kernel("behind", 1), times=5)

        def kill_once_all_is_stored():
            sql = "SELECT count(*) FROM kernels"
            while "501" not in os.popen(f"/proc/{os.getppid()}/exe query out '{sql}'").read():
                time.sleep(0.1)
            os.kill(os.getpid(), 9)

        threading.Thread(target=kill_once_all_is_stored).start()
        cuda.cuStreamSynchronize(None)
        """,
        status=-9,
    )

    [end] = report()["post_mortems"]
    assert [(queue["name"], queue["count"]) for queue in end["unfinished"]] == [("CUDA graph 2", 6)]
    assert ["cuStreamSynchronize"] in [thread["calls"] for thread in end["threads"]]


@pytest.mark.parametrize("before", [1, 399, 1000])
def test_a_hang_names_its_graph_also_when_a_launch_blocks_on_the_full_queue(watch, report, before):
    script = f"""
        cuda.cuMemsetD32Async(None, 0, c_uint64(1), new_stream()), cuda.cuCtxSynchronize()
        threading.Timer(1, os.kill, (os.getpid(), 9)).start()

        cuda.stand_in_launch(launch_kernel, kernel("before", 0), {before})
        cuda.cuGraphLaunch(kernel("stuck", 1_000_000_000), None)
        cuda.stand_in_launch(launch_kernel, kernel("behind", 1), 2000)
    """
    watch(script, status=-9)

    [end] = report()["post_mortems"]
    assert [queue["name"] for queue in end["unfinished"]] == ["CUDA graph 1"]
    assert ["cuLaunchKernel"] in [thread["calls"] for thread in end["threads"]]


def test_a_hang_among_untimed_kernels_has_the_stuck_one_among_its_suspects(
    watch, kernscope, report
):
    watch(
        """
        before, stuck, later = kernel("before", 1), kernel("stuck", 1), kernel("later", 1)
        for _ in range(3000):
            launch(before), launch(stuck)
        cuda.cuStreamSynchronize(None)

        kept[1].duration_ns = 10**12
        launch(before), launch(stuck), time.sleep(0.01), launch(later, times=5)
        time.sleep(0.5), os.kill(os.getpid(), 9)
        """,
        status=-9,
    )

    [[queue]] = [end["unfinished"] for end in report()["post_mortems"]]
    suspects = [queue["name"], *queue["other_suspects"]]
    assert "stuck" in suspects and "later" not in suspects
    assert "stuck" in kernscope("report", "out").stdout.split("Findings")[0]


def test_a_capture_is_left_alone(watch, query):
    """The stand-in aborts on an event in a capture, and on any query that would spoil one."""
    done = watch("""
        captured, beside, tiny = new_stream(), new_stream(), kernel("tiny", 1)
        launch(tiny, captured, times=50)

        cuda.cuStreamBeginCapture_v2(captured, 0)
        for _ in range(20):
            launch(kernel("node", 1), captured), launch(tiny, beside, times=10), time.sleep(0.01)
        cuda.cuStreamEndCapture(captured, None)
    """)

    assert "warning" not in done.stderr
    assert query(KERNELS) == [("tiny", 250)]
    assert query("SELECT count(*), sum(launches) FROM calls WHERE flags = 'captured'") == [(20, 0)]


def test_threads_and_their_streams_are_kept_apart(watch, query):
    done = watch("""
        shared = new_stream()

        def work(number):
            own, tiny = new_stream(), kernel(f"of {number}", 1)
            for _ in range(100):
                launch(tiny, own, times=5), launch(tiny, shared, times=5)
                launch(tiny, times=5, through=cuda.cuLaunchKernel_ptsz)
            cuda.cuStreamDestroy_v2(own)

        threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        cuda.cuCtxSynchronize()
    """)

    assert "warning" not in done.stderr
    assert query(KERNELS) == [(f"of {number}", 1500) for number in range(4)]
    assert query("SELECT count(DISTINCT queue) FROM kernels") == [(9,)]


def test_a_wait_for_another_stream_is_not_blamed_on_the_next_kernel(watch, query):
    watch("""
        first, second, event = new_stream(), new_stream(), made_by(cuda.cuEventCreate, 0)
        launch(kernel("producer", 1_000_000), first)
        cuda.cuEventRecord(event, first)
        cuda.cuStreamWaitEvent(second, event, 0)
        launch(kernel("consumer", 1000), second, times=30)
        cuda.cuCtxSynchronize()
    """)

    totals = dict(query("SELECT name, sum(duration_ns) / 1e6 FROM kernels GROUP BY 1"))
    assert totals == pytest.approx({"producer": 1000, "consumer": 30}, rel=0.15)


def test_nothing_is_used_after_its_context_is_reset(watch, query):
    done = watch("""
        for _ in range(3):
            launch(kernel("slow", 2000), new_stream(), times=40)
            launch(kernel("tiny", 1), times=40)
            cuda.cuDevicePrimaryCtxRelease_v2(0)
            cuda.cuDevicePrimaryCtxReset_v2(0)
            time.sleep(0.06)
    """)

    assert "warning" not in done.stderr
    assert query(KERNELS) == [("slow", 120), ("tiny", 120)]


def test_work_from_a_fault_on_is_unfinished(watch, query, report):
    watch("""
        launch(kernel("tiny", 1), times=10)
        cuda.cuStreamSynchronize(None)
        launch(kernel("fault", 1))
        assert cuda.cuStreamSynchronize(None) == 700
        cuda.cuDevicePrimaryCtxReset_v2(0)
    """)

    assert query(KERNELS) == [("tiny", 10)]
    [end] = report()["post_mortems"]
    assert [queue["name"] for queue in end["unfinished"]] == ["fault"]


def test_a_forked_child_and_an_exit_without_handlers_lose_nothing(watch, query):
    watch("""
        tiny = kernel("tiny", 0)
        launch(tiny, times=70)
        if os.fork() == 0:
            launch(tiny, times=5)
            os._exit(0)
        os.wait()
        launch(tiny, times=30)
        os._exit(0)
    """)

    assert query(KERNELS) == [("tiny", 100)]


def test_a_block_joins_a_running_program_and_keeps_its_queued_work(python, stand_in, query):
    done = python(f"""
        import sys
        sys.path.append({str(HERE)!r})
        from stand_in import *
        slow = kernel("slow", 2000)
        launch(slow, times=10)

        import kernscope
        for name in "ab":
            with kernscope.record(name, level="watch"):
                launch(slow, times=200)
            launch(slow, times=10)
    """)

    assert done.stderr == ""
    assert query(KERNELS, "a") == query(KERNELS, "b") == [("slow", 200)]


def test_a_driver_without_the_table_is_not_touched(watch, stand_in):
    stand_in("-DNO_TABLE")

    done = watch("""
        launch(kernel("tiny", 1), times=10)
        print(cuda.stand_in_events_recorded())
    """)

    assert done.stdout == "0\n"
    assert "CUDA is recorded at the light level" in done.stderr
    assert "/nowhere/libcupti.so" in done.stderr


@pytest.mark.parametrize("release", ["575", "595"])
def test_nvidias_driver_is_wrapped_however_it_is_called(python, query, release):
    """With no device every call fails, but each still goes through the driver's table."""
    driver = ROOT / f".tools/cuda/driver-{release}/cuda-compat/libcuda.so.1"
    if not os.path.exists(driver):
        pytest.skip("needs scripts/setup")

    done = python(f"""
        from ctypes import *
        cuda, fetched = CDLL({str(driver)!r}), c_void_p()
        per_thread = c_uint64(2)
        cuda.cuGetProcAddress_v2(b"cuLaunchKernel", byref(fetched), 12000, per_thread, None)
        arguments = [None, 1, 1, 1, 1, 1, 1, 0, None, None, None]
        before = cuda.cuLaunchKernel(*arguments)

        import kernscope
        with kernscope.record("out", level="watch"):
            assert cuda.cuLaunchKernel(*arguments) == before
            assert cuda._FuncPtr(fetched.value)(*arguments) == before
            cuda.cuMemcpyAsync(None, None, c_uint64(64), None)
    """)

    assert "light level" not in done.stderr
    assert query("SELECT name, result, requested_bytes FROM calls") == [
        ("cuLaunchKernel", 3, None),
        ("cuLaunchKernel_ptsz", 3, None),
        ("cuMemcpyAsync", 3, 64),
    ]


@pytest.fixture
def other_tool(cc, tmp_path):
    source = '#include <stdio.h>\nint InitializeInjection(void) { return puts("started") > 0; }'
    (tmp_path / "tool.c").write_text(source)
    return str(cc(tmp_path / "tool.c", "-shared", "-fPIC"))


def test_a_tool_that_takes_the_drivers_hook_from_us_is_named(kernscope, program, other_tool):
    _, python, _ = program("launch(kernel('work', 10))")
    command = ["env", f"CUDA_INJECTION64_PATH={other_tool}", python, "-c", "import kernscope, main"]

    done = kernscope("record", "-o", "out", "--level=watch", "--", *command)

    assert done.stdout == "started\n"
    assert f"holds the driver's hook: CUDA_INJECTION64_PATH names {other_tool}" in done.stderr


def test_another_tool_in_the_drivers_hook_is_started_too(watch, query, other_tool, monkeypatch):
    monkeypatch.setenv("CUDA_INJECTION64_PATH", other_tool)

    done = watch('launch(kernel("work", 10), times=5), cuda.cuCtxSynchronize()')

    assert done.stdout == "started\n" and "warning" not in done.stderr
    assert query("SELECT count(*) FROM kernels") == [(5,)]
