"""How a C parameter is written in a table."""

from __future__ import annotations

import re

from clang.cindex import Type, TypeKind

SIGNED = {"CHAR_S", "SCHAR", "SHORT", "INT", "LONG", "LONGLONG", "ENUM"}
UNSIGNED = {"BOOL", "CHAR_U", "UCHAR", "USHORT", "UINT", "ULONG", "ULONGLONG"}
POINTERS = {"POINTER", "LVALUEREFERENCE", "CONSTANTARRAY", "INCOMPLETEARRAY"}

# A type does not tell a pointer to one result from an array, which may be empty and so cannot be
# read. Arrays have plural names, apart from the exceptions on both sides.
ARRAY = re.compile(r"\w*(s|List|_list|Arr|_arr|Values|Sizes)(_out)?|from|to|extra|data|result")
ONE_RESULT = re.compile(
    r"(num|nb|n[A-Z])\w*|\w*([Ff]lags|[Ss]tatus|[Aa]ddress|[Bb]ytes|[Aa]ccess|[Bb]ias)(_out)?|ms"
)


def spell(name: str, of: Type) -> str:
    """`name:type`, or `name:*type` for a pointer through which a call returns one value."""
    of = of.get_canonical()
    if of.kind == TypeKind.POINTER:
        target = of.get_pointee()
        if target.kind == TypeKind.CHAR_S:
            return f"{name}:{'str' if target.is_const_qualified() else 'ptr'}"
        is_one = ONE_RESULT.fullmatch(name) or not ARRAY.fullmatch(name)
        result = _scalar(target)
        if result and is_one and not target.is_const_qualified():
            return f"{name}:*{result}"
    if of.kind == TypeKind.RECORD and of.get_declaration().spelling == "dim3":
        return f"{name}:dim3"
    return f"{name}:{_scalar(of) or f'b{of.get_size()}/{of.get_align()}'}"


def _scalar(of: Type) -> str | None:
    kind = of.kind.name
    if kind in POINTERS:
        return "ptr"
    if kind in SIGNED or kind in UNSIGNED or kind in ("FLOAT", "DOUBLE"):
        letter = "i" if kind in SIGNED else "u" if kind in UNSIGNED else "f"
        return f"{letter}{of.get_size() * 8}"
    is_handle = kind == "RECORD" and [field.spelling for field in of.get_fields()] == ["handle"]
    return "ptr" if is_handle and of.get_size() == 8 else None
