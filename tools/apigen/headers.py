"""Parses headers with libclang."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from clang.cindex import Config, Cursor, Diagnostic, Index


class HeaderError(Exception):
    """The headers cannot be turned into a table."""


def parse(source: str, folders: Sequence[str], flags: Sequence[str] = ()) -> Cursor:
    """Compiles C++ `source` as far as its declarations."""
    arguments = ["-xc++", "-std=c++17", "-w", f"-resource-dir={_resources()}", *flags]
    arguments += [f"-I{folder}" for folder in folders]
    unit = Index.create().parse("apigen.cpp", arguments, [("apigen.cpp", source)])
    for diagnostic in unit.diagnostics:
        if diagnostic.severity >= Diagnostic.Error:
            raise HeaderError(diagnostic.format())
    return unit.cursor


def has(header: str, folders: Sequence[str]) -> bool:
    return any((Path(folder) / header).exists() for folder in folders)


def _resources() -> Path:
    """Finds clang's own headers, and has the bindings load the library beside them."""
    clang = shutil.which("clang-19") or shutil.which("clang")
    if clang is None:
        raise HeaderError("clang is not installed")
    folder = Path(subprocess.check_output([clang, "-print-resource-dir"], text=True).strip())
    if not Config.loaded:
        for library in sorted(folder.parents[1].glob("libclang*.so.1"))[:1]:
            Config.set_library_file(str(library))
    return folder
