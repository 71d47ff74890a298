"""`kernscope.range` as a decorator."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any

from . import _library, _native


def decorate(name: str | None, function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps each call in a range, which is named after the function unless `name` is given."""
    if not callable(function):
        raise TypeError(f"a range takes a name or a function, not {type(function).__name__}")
    if inspect.isclass(function) or inspect.isasyncgenfunction(function):
        raise TypeError("a range cannot decorate a class or an asynchronous generator")
    label: str = name or str(getattr(function, "__qualname__", type(function).__name__))
    span = _native.range(label)

    def plain(*args: Any, **keywords: Any) -> Any:
        with span:
            return function(*args, **keywords)

    # Other code runs on the thread while these two are suspended, so their ranges cannot nest.
    async def coroutine(*args: Any, **keywords: Any) -> Any:
        end = _library.begin_range(label)
        try:
            return await function(*args, **keywords)
        finally:
            end()

    def generator(*args: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        end = _library.begin_range(label)
        try:
            return (yield from function(*args, **keywords))
        finally:
            end()

    if inspect.iscoroutinefunction(function):
        return functools.wraps(function)(coroutine)
    if inspect.isgeneratorfunction(function):
        return functools.wraps(function)(generator)
    return functools.wraps(function)(plain)
