"""Tells the tracing library when PyTorch has loaded.

`kernscope record --torch` also puts this file on PYTHONPATH as `sitecustomize`. So it stands alone,
imports little, and keeps to syntax that an old system Python can read.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType


def attach() -> None:
    """Has the library follow PyTorch, now or once that is imported."""
    if "torch" in sys.modules:
        _attach()
    elif _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def _attach() -> None:
    import contextlib
    import ctypes

    # Whatever goes wrong here must not become the program's error.
    with contextlib.suppress(Exception):
        library = ctypes.CDLL(os.environ["KERNSCOPE_LIBRARY"])
        library.kernscope_private_configure()
        if os.environ.get("KERNSCOPE_TORCH") != "shapes":
            return
        probe = library.kernscope_private_probe
        probe(ctypes.c_size_t(1))
        try:
            known = sys.modules["torch"].zeros(3, 5, 7, device="cpu")
            probe(ctypes.c_size_t(known._cdata))
            known.mul(known)
            del known
        finally:
            probe(ctypes.c_size_t(0))


class _Finder:
    """Finds torch as the other finders do, and attaches after it has run."""

    def find_spec(self, name: str, *rest: object) -> "ModuleSpec | None":
        if name != "torch":
            return None
        others = (it for it in sys.meta_path if it is not self and hasattr(it, "find_spec"))
        spec = next(filter(None, (other.find_spec(name, None) for other in others)), None)
        if spec and spec.loader and hasattr(spec.loader, "__dict__"):
            loader, run = spec.loader, spec.loader.exec_module

            def exec_module(module: "ModuleType") -> None:
                vars(loader).pop("exec_module", None)
                run(module)
                if self in sys.meta_path:
                    sys.meta_path.remove(self)
                _attach()

            vars(loader)["exec_module"] = exec_module
        return spec


_finder = _Finder()

if __name__ == "sitecustomize":
    attach()
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    # The installation's own, which this one hides.
    _this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        sys.modules[__name__] = _this
        if error.name != __name__:
            raise
