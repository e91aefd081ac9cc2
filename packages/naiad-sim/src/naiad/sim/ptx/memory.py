"""Loads, stores, atomics, fences and asynchronous copies."""

from __future__ import annotations

from naiad.sim.code import ZERO, form
from naiad.sim.errors import Invalid
from naiad.sim.ptx.bulk_copies import SCOPES, bulk_copy, proxy_fence, without_policy
from naiad.sim.ptx.mbarriers import arrive_after_copies
from naiad.sim.ptx.statement import HALVES, SCALARS, Statement, constant, decodes, size
from naiad.sim.ptx.translator import SHARED, Translator

MAX_ACCESS_BYTES = 32

_SPACES = {"global": "global", "local": "local", **SHARED}
_SPACES |= dict.fromkeys(("param", "param::entry", "param::func"), "param")
_READABLE_SPACES = {**_SPACES, "const": "global"}

_ELEMENTS = (*SCALARS, "b8", "s8", "u8")
_PRIORITIES = ("evict_normal", "evict_unchanged", "evict_first", "evict_last")
_L1_HINTS = [f"L1::{name}" for name in (*_PRIORITIES, "no_allocate")]
_L2_HINTS = [f"L2::{name}" for name in _PRIORITIES]
_PREFETCH_SIZES = ("L2::64B", "L2::128B", "L2::256B")

_INTEGER_ATOMICS = {
    "add": ("add", ("u32", "s32", "u64")),
    "min": ("minimum", ("u32", "s32", "u64", "s64")),
    "max": ("maximum", ("u32", "s32", "u64", "s64")),
    "and": ("and", ("b32", "b64")),
    "or": ("or", ("b32", "b64")),
    "xor": ("xor", ("b32", "b64")),
    "inc": ("increment_wrapping", ("u32",)),
    "dec": ("decrement_wrapping", ("u32",)),
    "exch": ("second", ("b32", "b64")),
    "cas": ("compare_and_swap", ("b16", "b32", "b64")),
}
_FLOAT_ATOMICS = {"add": "float_add", "min": "float_minimum", "max": "float_maximum"}


def _vector_length(s: Statement, type: str) -> int:
    length = int((s.take(("v2", "v4", "v8")) or "v1")[1])
    if length * size(type) > MAX_ACCESS_BYTES:
        raise Invalid(f"an access has at most {MAX_ACCESS_BYTES} bytes")
    return length


def _ordering(s: Statement, synchronising: str) -> dict[str, bool]:
    semantics = s.take(("weak", "volatile", "relaxed", synchronising))
    if semantics in ("relaxed", synchronising):
        s.need(SCOPES)
    s.take(_L1_HINTS)
    s.take(_L2_HINTS)
    return {"strong": semantics not in (None, "weak"), synchronising: semantics == synchronising}


@decodes("ld", "ldu")
def load(t: Translator, s: Statement) -> None:
    type, ordering = s.type(_ELEMENTS), _ordering(s, "acquire")
    space = _READABLE_SPACES.get(s.take(_READABLE_SPACES) or "", "generic")
    if space == "global":
        s.flag("nc")
    s.take(("ca", "cg", "cs", "lu", "cv"))
    s.take(_PREFETCH_SIZES)
    values, address = without_policy(t, s, 2)
    results = t.results(values, _vector_length(s, type))
    space, base, offset = t.address(address, space)
    t.emit(form("load", type, space=space, **ordering), results, (base,), offset)


@decodes("st")
def store(t: Translator, s: Statement) -> None:
    type, ordering = s.type(_ELEMENTS), _ordering(s, "release")
    s.take(("wb", "cg", "cs", "wt"))
    address, values = without_policy(t, s, 2)
    space, base, offset = t.address(address, _SPACES.get(s.take(_SPACES) or "", "generic"))
    sources = t.sources(values, _vector_length(s, type), type)
    t.emit(form("store", type, space=space, **ordering), (), (base, *sources), offset)


@decodes("atom", "red")
def atomic(t: Translator, s: Statement) -> None:
    returns = s.name == "atom"
    semantics = s.take(("relaxed", "release", "acquire", "acq_rel")[: 4 if returns else 2])
    s.take(SCOPES)
    name = s.need([each for each in _INTEGER_ATOMICS if returns or each not in ("exch", "cas")])
    combine, types = _INTEGER_ATOMICS[name]
    floats = ("f32", "f64", *HALVES) if name == "add" else HALVES if name in _FLOAT_ATOMICS else ()
    type, length = s.type((*types, *floats)), 1
    if type in floats:
        combine, length = _FLOAT_ATOMICS[name], _vector_length(s, type)
    if type in HALVES:
        s.need(("noftz",))
    operands = without_policy(t, s, 2 + returns + (name == "cas"))
    address, *values = operands[returns:]
    results = t.results(operands[0], length) if returns else [t.temporary() for _ in range(length)]
    space, base, offset = t.address(
        address, _SPACES.get(s.take(("global", *SHARED)) or "", "generic")
    )
    flush = type == "f32" and space != "shared"
    atomic_form = form(
        "atomic",
        type,
        combine=combine,
        space=space,
        strong=True,
        acquire=semantics in ("acquire", "acq_rel"),
        release=semantics in ("release", "acq_rel"),
        flush_sources=flush,
        flush_result=flush,
    )
    sources = [each for value in values for each in t.sources(value, length, type)]
    t.emit(atomic_form, results, (base, *sources), offset)


@decodes("membar", "fence")
def fence(t: Translator, s: Statement) -> None:
    if s.name == "fence" and s.flag("proxy"):
        proxy_fence(t, s)
        return
    if s.name == "fence":
        s.flag("mbarrier_init")
        s.take(("sc", "acq_rel", "acquire", "release"))
    s.need(SCOPES if s.name == "fence" else ("cta", "gl", "sys"))
    s.expect(0)
    t.emit(form("fence"))


@decodes("prefetch")
def prefetch(t: Translator, s: Statement) -> None:
    is_map = s.need(("L1", "L2", "tensormap", *_L2_HINTS)) == "tensormap"
    space = s.take(("const", "param") if is_map else ("global", "local"))
    t.address(s.expect(1)[0], _READABLE_SPACES.get(space or "", "generic"))
    t.emit(form("nothing"))


@decodes("createpolicy")
def create_policy(t: Translator, s: Statement) -> None:
    s.need(("fractional",))
    s.need(_L2_HINTS)
    s.take(_L2_HINTS)
    # A policy is opaque, and there is no cache for it to steer.
    t.compute("move", s.type(("b64",)), ZERO, into=t.result(s.expect(1, 2)[0]))


@decodes("cp")
def copy_async(t: Translator, s: Statement) -> None:
    s.need(("async",))
    action = s.need(("ca", "cg", "commit_group", "wait_group", "wait_all", "bulk", "mbarrier"))
    if action == "bulk":
        bulk_copy(t, s)
    elif action == "mbarrier":
        arrive_after_copies(t, s)
    elif action in ("commit_group", "wait_all"):
        s.expect(0)
        t.emit(form("commit_copies"))
        if action == "wait_all":
            t.emit(form("wait_copies"))
    elif action == "wait_group":
        pending = constant(s.expect(1)[0], range(2**31), "the number of groups")
        t.emit(form("wait_copies"), immediate=pending)
    else:
        _start_copy(t, s, (16,) if action == "cg" else (4, 8, 16))


def _start_copy(t: Translator, s: Statement, sizes: tuple[int, ...]) -> None:
    s.need(("shared", "shared::cta"))
    s.need(("global",))
    s.take(_PREFETCH_SIZES)
    destination, source, copy_bytes, *limit = without_policy(t, s, 3, 4)
    if not isinstance(copy_bytes, int) or copy_bytes not in sizes:
        raise Invalid(f"this copy moves {' or '.join(map(str, sizes))} bytes")
    source_bytes = t.constant(copy_bytes)
    if limit and t.is_predicate(limit[0]):
        source_bytes = t.compute("select", "u32", ZERO, source_bytes, t.source(limit[0], "u1"))
    elif limit:
        source_bytes = t.source(limit[0])
    _, to, to_offset = t.address(destination, "shared")
    _, origin = t.pointer(source, "global")
    t.emit(form("copy_async", copy_bytes=copy_bytes), (), (to, origin, source_bytes), to_offset)
