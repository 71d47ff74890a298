"""CUDA's driver and runtime. An id is CUPTI's callback id, and the parameters are the fields of
the struct that CUPTI hands to that callback."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from clang.cindex import CursorKind

from .headers import parse
from .spelling import spell
from .table import Op

# Ids without a public function, and the ends of the enumeration.
UNNAMED = re.compile(r"cuda\d+|INVALID|SIZE|FORCE_INT")
# The runtime's callbacks carry the release that brought them, which is no part of the name.
RELEASE = re.compile(r"_v\d{4,}$")


def read(folders: Sequence[str]) -> Iterator[tuple[str, list[Op]]]:
    declarations = parse("#include <cupti.h>", folders).get_children()
    types = {
        each.spelling: each.underlying_typedef_type.get_canonical()
        for each in declarations
        if each.kind == CursorKind.TYPEDEF_DECL
    }
    for table in ("driver", "runtime"):
        ops = []
        for constant in types[f"CUpti_{table}_api_trace_cbid"].get_declaration().get_children():
            name = constant.spelling.split("_CBID_")[1]
            if UNNAMED.fullmatch(name):
                continue
            struct = types.get(f"{name}_params")
            fields = struct.get_fields() if struct else ()
            # The struct of a function without parameters has one field, as C demands.
            params = [
                spell(each.spelling, each.type) for each in fields if each.spelling != "dummy"
            ]
            ops.append(Op(constant.enum_value, RELEASE.sub("", name), tuple(params)))
        yield table, ops
