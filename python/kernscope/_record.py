"""`with kernscope.record():`, and the steps of a loop."""

from __future__ import annotations

import atexit
import os
import threading
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

from . import _library, _torch
from ._capture import Capture
from ._collector import Collector
from ._command import KernscopeError, KernscopeWarning, StrPath, flags
from ._schedule import Schedule


class _Steps:
    """Numbers the steps, and holds the range of the current one."""

    def __init__(self) -> None:
        self.number = 0
        self._end: Callable[[], Any] | None = None

    def begin(self) -> None:
        self._end = _library.begin_range(f"ProfilerStep#{self.number}")

    def end(self) -> None:
        end, self._end = self._end, None
        if end:
            end()


_lock = threading.RLock()
_active: Recording | None = None
#: The steps outside any block, which `kernscope record` sees.
_steps = _Steps()


class Recording:
    """One recording of this process and its new children. `record` makes it."""

    def __init__(self, options: list[str], schedule: Schedule | None) -> None:
        self._options, self._schedule = options, schedule
        self._undo = ExitStack()
        self._owner = 0
        self._steps = _Steps()
        self._path: Path | None = None
        #: What is missing from the capture, once the recording has stopped.
        self.warnings: list[str] = []

    @property
    def path(self) -> Path:
        """The capture's folder."""
        if self._path is None:
            raise KernscopeError("the recording has not started; use it in a `with` statement")
        return self._path

    @property
    def capture(self) -> Capture:
        """What has been recorded."""
        return Capture(self.path)

    def start(self) -> Recording:
        """Starts recording, for when a `with` block cannot span the work."""
        global _active
        with _lock, ExitStack() as undo:
            _refuse_second()
            library = _library.load()
            collector = Collector(self._options)
            undo.callback(lambda: self._finish(collector))
            self._owner, self._path, self._steps = os.getpid(), collector.capture, _Steps()
            for name, value in collector.variables.items():
                undo.callback(_set_variable, name, os.environ.get(name))
                _set_variable(name, value)
            spool = os.fsencode(collector.variables["KERNSCOPE_SPOOL"])
            _steps.end()
            if status := library.kernscope_recording_start(spool, collector.level):
                why = library.kernscope_status_message(status).decode()
                raise KernscopeError(f"cannot start recording: {why}")
            undo.callback(library.kernscope_recording_stop)
            undo.callback(self._steps.end)
            if "KERNSCOPE_TORCH" in collector.variables:
                _torch.attach()
            for runtime in _library.late:
                _warn(
                    f"{runtime} was loaded before kernscope was imported. If it had started by "
                    "then, its work is not recorded: import kernscope first."
                )
            if self._schedule:
                self._begin_step()
            _active, self._undo = self, undo.pop_all()
        return self

    def stop(self) -> None:
        """Stops recording, and completes the capture. A second call does nothing."""
        global _active
        with _lock:
            if _active is not self:
                return
            _active = None
            self._undo.close()
        for warning in self.warnings:
            _warn(warning)

    def step(self) -> None:
        """Ends a step and begins the next, as `kernscope.step` does."""
        with _lock:
            if _active is self:
                self._steps.end()
                self._steps.number += 1
                self._begin_step()

    def _begin_step(self) -> None:
        if self._schedule and not self._schedule(self._steps.number):
            _library.load().kernscope_pause()
            return
        if self._schedule:
            _library.load().kernscope_resume()
        self._steps.begin()

    def _finish(self, collector: Collector) -> None:
        # A forked child that leaves the block ends its own part only.
        self.warnings = collector.finish() if os.getpid() == self._owner else []

    def __enter__(self) -> Recording:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        state = "recording" if _active is self else "stopped" if self._path else "not started"
        return f"<kernscope.Recording {self._path or ''} ({state})>"

    def _repr_html_(self) -> str | None:
        return self.capture._repr_html_() if self._path and _active is not self else None


def record(
    path: StrPath | None = None,
    *,
    level: Literal["light", "api", "full"] = "light",
    schedule: Schedule | None = None,
    force: bool = False,
    torch: bool = False,
    shapes: bool = False,
    stacks: bool | Literal["python", "native"] = False,
) -> Recording:
    """Records the work inside a `with` block, on every thread and in new child processes.

    `path` is the capture to write; by default, a free name after the script. `force` replaces an
    earlier capture there. `schedule` chooses among the steps that `step` counts. The others are
    the flags of `kernscope record`.
    """
    output = None if path is None else os.fspath(path)
    options = flags(output=output, level=level, force=force, stacks=stacks)
    return Recording(options + flags(torch=torch or shapes, shapes=shapes), schedule)


def step() -> None:
    """Ends a step of the program's main loop and begins the next. Call it after each iteration."""
    with _lock:
        if _active:
            return _active.step()
        _steps.end()
        _steps.number += 1
        _steps.begin()


def _refuse_second() -> None:
    if _active:
        raise KernscopeError(
            f"this process is already recording into {_active.path}; a recording covers every "
            "thread, so use kernscope.range to name its parts"
        )
    if os.environ.get("KERNSCOPE_SPOOL"):
        raise KernscopeError(
            "this process is already being recorded, by `kernscope record` or by its parent's "
            "block; use one or the other"
        )


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _warn(message: str) -> None:
    warnings.warn(message, KernscopeWarning, stacklevel=4)


@atexit.register
def _at_exit() -> None:
    _steps.end()
    if _active:
        _active.stop()


def _in_child() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_in_child)
