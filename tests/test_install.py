"""Both ways to install give a command that works outside the checkout."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def check_demo(command, folder):
    done = subprocess.run([command, "demo"], cwd=folder, capture_output=True, text=True, check=True)
    assert "240 kernels on 1 device" in done.stdout


def test_the_wheel(tmp_path):
    if not (ROOT / ".tools/manylinux").is_dir():
        pytest.skip("needs micromamba and scripts/setup")
    subprocess.run([ROOT / "scripts/wheel", "dev", tmp_path], check=True)
    [wheel] = tmp_path.glob("*.whl")
    archive = zipfile.ZipFile(wheel)
    # The command holds the library for the traced program, so this covers that too.
    contents = b"".join(map(archive.read, archive.namelist()))
    assert max(map(int, re.findall(rb"\0GLIBC_2\.(\d+)", contents))) <= 28
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--no-index", wheel], check=True)
    check_demo(tmp_path / "venv/bin/kernscope", tmp_path)
    script = """import kernscope
with kernscope.record() as it: kernscope.mark("here")
print(it.capture.table("markers", "name").rows())"""
    printed = subprocess.check_output(
        [tmp_path / "venv/bin/python", "-c", script], cwd=tmp_path, env={}
    )
    assert printed == b"[{'name': 'here'}]\n"


def test_cargo_install(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git clone")
    # A repository of its own, since Cargo cannot fetch from a shallow clone.
    source = tmp_path / "source"
    script = """mkdir "$0" && git ls-files -z | xargs -0 cp --parents -t "$0" && cd "$0" &&
        git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm test"""
    subprocess.run(["sh", "-c", script, source], cwd=ROOT, check=True)
    options = ["--debug", "--locked", "--root", tmp_path, "--target-dir", ROOT / "target/install"]
    subprocess.run(
        ["cargo", "install", "--git", source.as_uri(), "kernscope-cli", *options], check=True
    )
    check_demo(tmp_path / "bin/kernscope", tmp_path)
