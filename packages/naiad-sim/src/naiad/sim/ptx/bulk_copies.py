"""`cp.async.bulk`, tensor maps, and the fences between the threads and the copy engine."""

from __future__ import annotations

from naiad.sim.code import ZERO, Register, form
from naiad.sim.errors import Invalid
from naiad.sim.ptx.statement import Statement, constant, decodes
from naiad.sim.ptx.syntax import Operand, Tile
from naiad.sim.ptx.translator import SHARED, Translator
from naiad.sim.tensor_maps import ELEMENTS, LAYOUT, MAX_RANK

SCOPES = ("cta", "cluster", "gpu", "sys")

#: The bits of a proxy fence, in the order of the engine's `Proxy`.
_SHARED_PROXY, _GLOBAL_PROXY, _TENSOR_MAP_PROXY = 1, 2, 4

_REDUCTIONS = {"add": "add", "min": "minimum", "max": "maximum", "and": "and", "or": "or"}
_REDUCTIONS |= {"xor": "xor", "inc": "increment_wrapping", "dec": "decrement_wrapping"}
_REDUCED_TYPES = ("f16", "bf16", "f32", "f64", "b32", "u32", "s32", "b64", "u64", "s64")

#: For the fields that take a constant, how many values they have.
_CHOICES = {"elemtype": len(ELEMENTS), "interleave_layout": 3, "swizzle_mode": 4, "fill_mode": 2}


def without_policy(t: Translator, s: Statement, *counts: int) -> list[Operand]:
    """The operands, less the cache policy that a hint adds at the end."""
    if not s.flag("L2::cache_hint"):
        return s.expect(*counts)
    *operands, policy = s.expect(*(count + 1 for count in counts))
    t.source(policy, "u64")
    return operands


def bulk_copy(t: Translator, s: Statement) -> None:
    """What follows `cp.async.bulk` or `cp.reduce.async.bulk`."""
    if s.flag("commit_group"):
        s.expect(0)
        t.emit(form("commit_bulk"))
        return
    if s.flag("wait_group"):
        pending = constant(s.expect(1)[0], range(2**31), "the number of groups")
        t.emit(form("wait_bulk", acquire=not s.flag("read")), immediate=pending)
        return
    rank = 0
    if s.flag("tensor"):
        rank = int(s.need([f"{axes}d" for axes in range(1, MAX_RANK + 1)])[0])
        s.flag("tile")
    sizes = 0 if rank else 1
    if s.flag("prefetch"):
        s.need(("L2",))
        s.need(("global",))
        source, *size = without_policy(t, s, 1 + sizes)
        _global_side(t, source, size, rank)
        t.emit(form("nothing"))
    elif s.need(("global", *SHARED)) == "global":
        _store(t, s, rank)
    else:
        s.need(("global",))
        s.need(("mbarrier::complete_tx::bytes",))
        target, source, *size, barrier = without_policy(t, s, 3 + sizes)
        places = [t.pointer(each, "shared")[1] for each in (target, barrier)]
        load = form("bulk_load", space="shared", strong=True)
        t.emit(load, (), (*places, *_global_side(t, source, size, rank)), rank)


def _store(t: Translator, s: Statement, rank: int) -> None:
    s.need(("shared::cta",))
    s.need(("bulk_group",))
    reduction, type = _REDUCTIONS[s.need(_REDUCTIONS)] if s.flag("reduce") else "", "u8"
    if reduction and not rank:
        type = s.type(_REDUCED_TYPES)
        if reduction == "add" and type in ("f16", "bf16"):
            s.need(("noftz",))
    target, source, *size = without_policy(t, s, 2 if rank else 3)
    sources = t.pointer(source, "shared")[1], ZERO, *_global_side(t, target, size, rank)
    t.emit(form("bulk_store", type, reduction=reduction), (), sources, rank)


def _global_side(t: Translator, place: Operand, size: list[Operand], rank: int) -> list[Register]:
    if not rank:
        return [t.pointer(place, "global")[1], t.source(size[0])]
    if not isinstance(place, Tile):
        raise Invalid("a tensor map and coordinates in brackets are needed here")
    return [t.generic_pointer(place.map), *t.sources(place.coordinates, rank, "s32")]


def proxy_fence(t: Translator, s: Statement) -> None:
    """What follows `fence.proxy`."""
    if s.need(("async", "tensormap::generic")) == "async":
        space = s.take(("global", *SHARED))
        s.expect(0)
        proxies = (space != "global") * _SHARED_PROXY | (space not in SHARED) * _GLOBAL_PROXY
        t.emit(form("proxy_fence"), immediate=proxies)
        return
    s.need(SCOPES)
    if s.need(("release", "acquire")) == "release":
        s.expect(0)
        t.emit(form("proxy_fence"), immediate=_TENSOR_MAP_PROXY)
    else:
        address, size = s.expect(2)
        constant(size, (LAYOUT.itemsize,), "the size")
        t.emit(form("acquire_tensor_map"), (), (t.generic_pointer(address),))


@decodes("tensormap")
def tensor_map(t: Translator, s: Statement) -> None:
    if s.need(("replace", "cp_fenceproxy")) == "replace":
        _replace_field(t, s)
        return
    for modifier in ("global", "shared::cta", "tensormap::generic", "release", "sync", "aligned"):
        s.need((modifier,))
    s.need(SCOPES)
    target, source, size = s.expect(3)
    constant(size, (LAYOUT.itemsize,), "the size")
    # Each lane moves one word.
    own = t.compute("shift_left", "u64", t.preset("lane"), t.constant(2))
    to, origin = (
        t.compute("add", "u64", t.pointer(place, space)[1], own, pointer_sources=1)
        for place, space in [(target, "global"), (source, "shared")]
    )
    word = t.temporary()
    t.emit(form("load", "u32", space="shared"), (word,), (origin,), members=t.whole_warp)
    t.emit(form("store", "u32", space="global"), (), (to, word))
    t.emit(form("warp_barrier"), members=t.whole_warp)
    t.emit(form("proxy_fence"), immediate=_TENSOR_MAP_PROXY)


def _replace_field(t: Translator, s: Statement) -> None:
    assert LAYOUT.fields is not None
    for modifier in ("tile", "b1024"):
        s.need((modifier,))
    name = s.need([each for each in LAYOUT.fields if each != "unused"])
    field, offset = LAYOUT.fields[name][:2]
    type = s.type((f"b{8 * field.base.itemsize}",))
    address, *axis, value = s.expect(3 if field.shape else 2)
    if axis:
        offset += field.base.itemsize * constant(axis[0], range(field.shape[0]), "the axis")
    if name in _CHOICES:
        constant(value, range(_CHOICES[name]), f"`{name}`")
    stated = s.take(("global", "shared::cta"))
    space, base, start = t.address(address, SHARED.get(stated or "", stated or "generic"))
    t.emit(form("store", type, space=space), (), (base, t.source(value, type)), start + offset)
