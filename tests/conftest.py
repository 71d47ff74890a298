"""What the Python tests share. `scripts/test` builds the command before it runs them."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def binary():
    """The `kernscope` command under test."""
    return Path(os.environ.get("KERNSCOPE_BINARY", ROOT / "target/debug/kernscope"))


@pytest.fixture
def kernscope(binary, tmp_path):
    """Runs the command in the test's folder, and checks its exit status."""

    def run(*args, status=0, **options):
        words = [binary, *map(str, args)]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, **options)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real traces, which is not part of the repository."""
    folder = ROOT.parent / "shared/data"
    if not folder.is_dir():
        pytest.skip("needs the real traces in ../shared/data")
    return folder
