"""ROCm's libraries. An id is the function's place in its library's dispatch table, from one.

The back end passes calls on by these signatures, so they say how a function returns too. Most
return a status. Another value is a last parameter named `return`, and no value is the word `void`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from clang.cindex import Cursor, CursorKind, Type, TypeKind

from .headers import HeaderError, has, parse
from .spelling import spell
from .table import Op

FLAGS = ["-D__HIP_PLATFORM_AMD__", "-DAMD_INTERNAL_BUILD"]
HIP = "hip/amd_detail/hip_api_trace.hpp"
HSA = "hsa/hsa_api_trace.h"
# Each table, with the header and the struct that define it.
TABLES = {
    "hip_runtime": (HIP, "HipDispatchTable"),
    "hip_compiler": (HIP, "HipCompilerDispatchTable"),
    "hsa_core": (HSA, "CoreApiTable"),
    "hsa_amd": (HSA, "AmdExtTable"),
    "hsa_image": (HSA, "ImageExtTable"),
    "hsa_finalizer": (HSA, "FinalizerExtTable"),
    "rccl": ("rocprofiler-sdk/rccl/details/api_trace.h", "rcclApiFuncTable"),
    "rocdecode": (
        "rocprofiler-sdk/rocdecode/details/rocdecode_api_trace.h",
        "RocDecodeDispatchTable",
    ),
    "rocjpeg": ("rocprofiler-sdk/rocjpeg/details/rocjpeg_api_trace.h", "RocJpegDispatchTable"),
}
PRELUDE = ["hip/hip_runtime.h", "hip/hip_deprecated.h", "hip/amd_detail/amd_hip_gl_interop.h"]
STATUS = re.compile(r"hipError_t|hsa_status_t|ncclResult_t|rocDecStatus_enum|RocJpegStatus")


def read(folders: Sequence[str]) -> Iterator[tuple[str, list[Op]]]:
    found = {table: place for table, place in TABLES.items() if has(place[0], folders)}
    if not found:
        raise HeaderError(f"there is no {HIP} or {HSA} in {':'.join(folders)}")
    headers = [*PRELUDE, *(header for header, _ in found.values())]
    source = "".join(f"#include <{header}>\n" for header in dict.fromkeys(headers))
    declared = dict(_declarations(parse(source, folders, FLAGS)))
    for table, (_, struct) in found.items():
        _size, *slots = declared[struct].type.get_canonical().get_fields()
        yield table, [_op(number, slot, declared) for number, slot in enumerate(slots, 1)]


def _declarations(scope: Cursor) -> Iterator[tuple[str, Cursor]]:
    for each in scope.get_children():
        if each.kind == CursorKind.LINKAGE_SPEC:
            yield from _declarations(each)
        else:
            yield each.spelling, each


def _op(number: int, slot: Cursor, declared: dict[str, Cursor]) -> Op:
    name, declaration = slot.spelling.removesuffix("_fn"), slot.type.get_declaration()
    if name.startswith("pfn_"):
        name = "r" + declaration.spelling.removeprefix("PfnR")
    if declaration.kind != CursorKind.TYPEDEF_DECL:
        declaration = declared[name]
    function = slot.type.get_canonical().get_pointee()
    names = [p.spelling for p in declaration.get_children() if p.kind == CursorKind.PARM_DECL]
    params = []
    for index, (param, of) in enumerate(zip(names, function.argument_types())):
        if _is_small_struct_with_floats(of):
            raise HeaderError(f"{name}: the back end cannot pass on {of.spelling} by value")
        params.append(spell(param or f"arg{index}", of))
    if len(params) != len(function.argument_types()):
        raise HeaderError(f"{name}: its parameters have no declaration")
    result = function.get_result()
    if result.kind == TypeKind.VOID:
        params.append("void")
    elif not STATUS.fullmatch(result.spelling):
        params.append(re.sub(r"\*.*", "ptr", spell("return", result)))
    return Op(number, name, tuple(params))


def _is_small_struct_with_floats(of: Type) -> bool:
    """Those travel in vector registers, which a size and an alignment do not tell."""
    if of.kind != TypeKind.RECORD or of.get_size() > 16:
        return False
    fields = [field.type.get_canonical() for field in of.get_fields()]
    return any(field.kind in (TypeKind.FLOAT, TypeKind.DOUBLE) for field in fields)
