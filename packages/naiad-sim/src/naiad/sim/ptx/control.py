"""Branches, calls and barriers."""

from __future__ import annotations

from naiad.sim.code import EQUAL, GREATER, ZERO, Label, form
from naiad.sim.errors import Invalid
from naiad.sim.ptx.host_functions import HOST_FUNCTIONS
from naiad.sim.ptx.statement import Statement, decodes
from naiad.sim.ptx.syntax import Group, Operand
from naiad.sim.ptx.translator import Symbol, Translator


@decodes("bra")
def branch(t: Translator, s: Statement) -> None:
    s.flag("uni")
    t.emit(form("branch"), immediate=t.label(s.expect(1)[0]))


@decodes("brx")
def branch_by_index(t: Translator, s: Statement) -> None:
    s.need(("idx",))
    s.flag("uni")
    index, table = s.expect(2)
    if not isinstance(table, str) or not isinstance(targets := t.lookup(table), list):
        raise Invalid("a `.branchtargets` list is needed here")
    chosen, target = t.source(index), t.constant(-1)
    for number, name in enumerate(targets):
        matches = t.compute("compare", "u32", chosen, t.constant(number), relation=EQUAL)
        target = t.compute("select", "u32", t.position_of(t.label(name)), target, matches)
    t.emit(form("branch_to"), (), (target,))


@decodes("ret", "exit", "trap")
def leave(t: Translator, s: Statement) -> None:
    s.expect(0)
    if s.name == "ret":
        s.flag("uni")
    if s.name == "ret" and t.frame:
        t.emit(form("branch_to"), (), (t.frame.return_address,))
    else:
        t.emit(form("trap" if s.name == "trap" else "exit"))


def _variables(t: Translator, group: Operand, sizes: list[int]) -> list[Symbol]:
    names = group.items if isinstance(group, Group) else (group,)
    found = [t.lookup(name) if isinstance(name, str) else None for name in names]
    symbols = [each for each in found if isinstance(each, Symbol) and each.space == "local"]
    if len(symbols) != len(found) or [symbol.size for symbol in symbols] != sizes:
        raise Invalid(f"this call needs `.param` variables of {sizes} bytes")
    return symbols


@decodes("call")
def call(t: Translator, s: Statement) -> None:
    s.flag("uni")
    operands = s.expect(1, 2, 3)
    if not isinstance(operands[0], Group):
        operands = [Group(()), *operands]
    results, name, arguments = [*operands, Group(()), Group(())][:3]
    if isinstance(name, str) and name in t.frames:
        _call_device_function(t, name, results, arguments)
    elif isinstance(name, str) and name in HOST_FUNCTIONS:
        _call_host_function(t, name, results, arguments)
    else:
        raise Invalid("the simulator calls only functions that the module defines, by name")


def _call_device_function(t: Translator, name: str, results: Operand, arguments: Operand) -> None:
    frame, after = t.frames[name], Label()

    def copy(targets: list[Symbol], sources: list[Symbol]) -> None:
        for target, source in zip(targets, sources, strict=True):
            t.emit(form("copy_local"), (), (target.address, source.address), target.size)

    copy(frame.parameters, _variables(t, arguments, [each.size for each in frame.parameters]))
    t.compute("move", "u32", t.position_of(after), into=frame.return_address)
    t.emit(form("branch"), immediate=frame.entry)
    after.position = t.position
    copy(_variables(t, results, [each.size for each in frame.results]), frame.results)


def _call_host_function(t: Translator, name: str, results: Operand, arguments: Operand) -> None:
    function, result_sizes, argument_sizes = HOST_FUNCTIONS[name]
    values = []
    for symbol in _variables(t, arguments, argument_sizes):
        values.append(t.temporary())
        t.emit(form("load", f"u{8 * symbol.size}", space="local"), values[-1:], (symbol.address,))
    returned = t.call_host(function, values)
    for symbol in _variables(t, results, result_sizes):
        t.emit(form("store", f"u{8 * symbol.size}", space="local"), (), (symbol.address, returned))


@decodes("bar", "barrier")
def barrier(t: Translator, s: Statement) -> None:
    if s.name == "bar" and s.flag("warp"):
        s.need(("sync",))
        t.emit(form("warp_barrier"), members=t.compute("move", "u32", t.source(s.expect(1)[0])))
        return
    s.flag("cta")
    action = s.need(("sync", "arrive", "red"))
    members = t.whole_warp if s.name == "bar" or s.flag("aligned") or action == "arrive" else ZERO
    if action != "red":
        number, *threads = s.expect(2) if action == "arrive" else s.expect(1, 2)
        sources = t.source(number), t.source(threads[0]) if threads else ZERO, ZERO
        t.emit(form("barrier" if action == "sync" else "barrier_arrive"), (), sources, 0, members)
        return
    combine = s.need(("popc", "and", "or"))
    s.need(("u32",) if combine == "popc" else ("pred",))
    target, number, *threads, condition = s.expect(3, 4)
    result, votes, truth = t.result(target), t.temporary(), t.source(condition, "u1")
    if combine == "and":
        truth = t.compute("not", "u1", truth)
    sources = t.source(number), t.source(threads[0]) if threads else ZERO, truth
    t.emit(form("barrier"), (votes,), sources, 0, members)
    if combine == "popc":
        t.compute("move", "u32", votes, into=result)
    else:
        relation = EQUAL if combine == "and" else GREATER
        t.compute("compare", "u32", votes, ZERO, into=result, relation=relation)


@decodes("nanosleep")
def sleep(t: Translator, s: Statement) -> None:
    t.source(s.expect(1)[0], s.type(("u32",)))
    t.emit(form("nothing"))


@decodes("griddepcontrol")
def order_launches(t: Translator, s: Statement) -> None:
    s.need(("wait", "launch_dependents"))
    s.expect(0)
    # Launches never overlap here, so there is nothing to wait for.
    t.emit(form("nothing"))
