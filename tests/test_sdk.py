import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def test_the_examples_agree_with_the_recording(check_examples, steps):
    said = check_examples(steps, *"push=outer launch=3 pop parallel count".split(), launches=8003)
    assert re.search(r"call clCreateKernel\(program=0x\w+, kernel_name=add, .*\) = 0", said)
    assert "marker begin outer" in said and "marker end outer" in said
    assert re.search(r"\d{19} call clEnqueueNDRangeKernel id=\d+ kernel=add grid=1", said)
    assert re.search(r"call clCreateBuffer id=\d+ bytes=64", said)
    assert not re.search(r"\d call clSetKernelArg", said)


def test_a_tool_runs_with_no_recording(binary, examples, steps):
    line = 'eval "$("$0" sdk env --tool "$1")" && "$2" launch=7 count'
    words = ["sh", "-c", line, binary, examples / "libbuffered.so", steps]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.stderr == "buffered: 7 kernels, 4 bytes copied, 0 dropped, 7 launch calls\n"


@pytest.mark.parametrize("is_recorded", [False, True])
def test_bad_use_gets_a_status(binary, sdk, cc, tmp_path, is_recorded):
    words = ["pkg-config", "--cflags", "--libs", sdk / "lib/pkgconfig/kernscope.pc"]
    flags = subprocess.check_output(words, text=True).split()
    program = cc("crates/cli/tests/programs/tools.c", *flags, "-lOpenCL")
    words = [binary, "record", "--"] * is_recorded + [program]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr
    assert "The tool failing was switched off" in done.stderr


def test_the_header_is_c_and_cpp():
    for language in ("c", "c++"):
        words = ["cc", "-x", language, "-Wall", "-Wextra", "-pedantic", "-fsyntax-only"]
        assert (
            subprocess.check_output(
                [*words, ROOT / "include/kernscope.h"], stderr=subprocess.STDOUT
            )
            == b""
        )


def test_broken_tools_leave_the_program_alone(rust_examples, kernscope, query, steps, tmp_path):
    (tmp_path / "text.so").write_text("no library")
    tools = [f"--tool={rust_examples}/libpanicking.so", "--tool=text.so"]
    done = kernscope("record", "-o", "out", *tools, "--", steps, "launch=5", "count")
    assert done.stdout == "5\n"
    assert "The tool panicking was switched off: it panicked (a bug)." in done.stderr
    assert "text.so was not loaded" in done.stderr
    assert query("SELECT count(*) FROM kernels") == [(5,)]
    assert (
        "cannot load the tool gone.so"
        in kernscope("record", "--tool=gone.so", "true", status=1).stderr
    )


def test_a_rust_program_registers_its_own_tool(rust_examples, kernscope, query):
    program = rust_examples / "own_program"
    lines = kernscope("record", "-o", "out", "--", program).stdout.splitlines()
    assert lines == [
        "thread_name trainer 0",
        "counter loss 0.25",
        "mark checkpoint 0",
        "range step 0",
        "async upload 0",
        "finalised",
    ]
    assert query("SELECT count(*) FROM markers") == [(5,)]
    assert query("SELECT name, value FROM counters") == [("loss", 0.25)]
    assert "kernscope sdk env" in subprocess.run([program], capture_output=True, text=True).stderr


def test_a_pause_keeps_exactly_what_was_launched_outside_it(kernscope, query, steps):
    words = "pause launch=10 resume launch=5 pause launch=10 count".split()
    kernscope("record", "-o", "out", "--", steps, *words)
    assert query("SELECT count(*) FROM kernels") == [(5,)]
