"""Trace GPU programs on CUDA, ROCm and OpenCL, and see why the GPU waits.

    import kernscope

    with kernscope.record("run.kscope") as recording:
        with kernscope.range("forward"):
            model(batch)
    print(recording.capture.report())

Import it before the program first uses ROCm or OpenCL: they load their tools only as they start.
"""

from . import _library
from ._capture import Capture, Query, Report, open
from ._command import KernscopeError, KernscopeWarning
from ._native import counter, mark, range
from ._record import Recording, record, step
from ._schedule import Schedule, schedule

__all__ = [
    "Capture",
    "KernscopeError",
    "KernscopeWarning",
    "Query",
    "Recording",
    "Report",
    "Schedule",
    "counter",
    "mark",
    "open",
    "range",
    "record",
    "schedule",
    "step",
]

_library.arm()
