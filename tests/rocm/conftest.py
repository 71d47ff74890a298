"""AMD's real runtimes over a stand-in for the driver, or the card and the ROCm of $KERNSCOPE_ROCM."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).resolve().parent / "programs"
TOOLS = PROGRAMS.parents[2] / ".tools/rocm"


class Rocm:
    def __init__(self, folder):
        self.folder, self.real = folder, os.environ.get("KERNSCOPE_ROCM")
        self.root = Path(self.real or TOOLS / "env")
        self.flags = [
            "-O1",
            "-pthread",
            "-D__HIP_PLATFORM_AMD__",
            f"-I{(self.root if self.real else TOOLS)}/include",
        ]
        self.variables = [f"ROCM_PATH={self.root}"]
        self.preloaded = []
        if not self.real:
            subprocess.run(
                [PROGRAMS / "topology.sh", folder / "topology", "gfx942", "2"], check=True
            )
            self.variables.append(f"FAKEKFD_TOPO={folder}/topology")
            self.preloaded.append(
                self.build("fakekfd.c", "-shared", "-fPIC", "-I/usr/include/libdrm")
            )

    @functools.cache  # noqa: B019
    def build(self, name, *flags):
        output, source = self.folder / f"{name}{hash(flags)}", PROGRAMS / name
        libraries = [
            f"-L{self.root}/lib",
            f"-Wl,-rpath,{self.root}/lib",
            "-Wl,--as-needed",
            "-lamdhip64",
            "-lhsa-runtime64",
        ]
        words = ["cc", source, *flags, *libraries]
        if name.endswith(".hip") and self.real:
            words = [self.root / "bin/hipcc", source, *flags]
        elif name.endswith(".hip"):
            device = "--offload-arch=gfx942 -nogpulib -nogpuinc -include __clang_hip_runtime_wrapper.h".split()
            subprocess.run(
                [
                    "clang++-19",
                    *self.flags,
                    "-x",
                    "hip",
                    *device,
                    *flags,
                    "-c",
                    source,
                    "-o",
                    f"{output}.o",
                ],
                check=True,
            )
            if "--cuda-device-only" in flags:
                return Path(f"{output}.o")
            words = ["c++", f"{output}.o", *libraries]
        subprocess.run([*words, *self.flags, "-o", output], check=True)
        return output

    def command(self, *words, way="own"):
        """`own` leaves it to the runtime how its tables reach us; the others imitate AMD's builds."""
        preloaded = list(self.preloaded)
        if way != "own":
            if self.real:
                pytest.skip("a real ROCm hands its tables over itself")
            sdk = ["-DSDK", "-Wl,-soname,librocprofiler-sdk.so.1"] * (way == "sdk")
            preloaded.append(self.build("register.c", "-shared", "-fPIC", *sdk))
        # AMD's builds skip the older hook once a tool has the tables.
        unset = ["-u", "HSA_TOOLS_LIB"] * (way in ("register", "sdk"))
        return [
            "env",
            *unset,
            *self.variables,
            "LD_PRELOAD=" + " ".join(map(str, preloaded)),
            *words,
        ]


@pytest.fixture(scope="session")
def rocm(tmp_path_factory):
    if "KERNSCOPE_ROCM" not in os.environ and not (TOOLS / "env/.complete").exists():
        pytest.skip("needs ROCm's runtimes, which scripts/setup installs with micromamba")
    return Rocm(tmp_path_factory.mktemp("rocm"))
