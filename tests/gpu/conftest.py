"""Tests that need an NVIDIA GPU. Each says that it was skipped where there is none."""

import importlib.util
import shutil
import subprocess
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(scope="session", autouse=True)
def gpu():
    if not shutil.which("nvidia-smi") or subprocess.run(["nvidia-smi", "-L"]).returncode:
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def nvcc(tmp_path_factory):
    """Compiles a program of this folder, with the runtime linked statically."""
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    folder = tmp_path_factory.mktemp("programs")

    def build(name):
        if not (folder / name).exists():
            words = ["nvcc", "-arch=native", "-o", folder / name, PROGRAMS / f"{name}.cu", "-lcuda"]
            subprocess.run(words, check=True)
        return folder / name

    return build


@pytest.fixture
def script():
    """The path of a Python program of this folder, if the package that it needs is installed."""

    def find(name, needs):
        if not importlib.util.find_spec(needs):
            pytest.skip(f"needs {needs}")
        return PROGRAMS / f"{name}.py"

    return find
