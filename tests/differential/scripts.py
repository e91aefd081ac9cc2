"""A kernel's source as a test case. Its reference is the same source, run by Python over NumPy."""

import ast
import copy
import itertools
import warnings
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

import naiad
import naiad.language as tl
from naiad.frontend import lower
from naiad.frontend.source import subscripts_of
from naiad.ir import verify

from .sources import SLOT, SLOTS, random_source

PROGRAMS = 6
_DATA, _MOST_TRIPS = 2 * SLOT, 10_000


@naiad.jit
def save(out, value):
    flat = tl.ravel(value)
    tl.store(out + tl.arange(0, flat.numel), flat.to(tl.int32))


class _AsValues(ast.NodeTransformer):
    """A tile is a value, where an array shares its memory. So every assignment works on copies."""

    def visit_Assign(self, node):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        parts = [part for target in targets for part in getattr(target, "elts", [target])]
        changed = [
            p for p in parts if isinstance(p, ast.Subscript) or isinstance(node, ast.AugAssign)
        ]
        names = [subscripts_of(part)[0].id for part in changed]
        node.value = ast.Call(ast.Name("deepcopy", ast.Load()), [node.value], [])
        return [*(ast.parse(f"{name} = deepcopy({name})").body[0] for name in names), node]

    visit_AugAssign = visit_Assign

    def visit_While(self, node):
        """Shrinking may take a loop's counter away."""
        self.generic_visit(node)
        node.body.insert(0, ast.parse("next(trips)").body[0])
        return node


def run_as_python(text, memory):
    """Pointers are indices into `memory`."""

    def save(out, value):
        memory[out : out + np.size(value)] = np.ravel(value)

    numpy_as_tl = SimpleNamespace(
        **{name: getattr(np, name) for name in ("arange", "reshape", "sum", "where")},
        **{name: np.dtype(name) for name in ("int8", "uint8", "int16", "int32", "int64")},
        cast=lambda value, dtype: np.asarray(value).astype(dtype)[()],
        load=lambda p, mask=True, other=0: np.where(mask, memory[p], other),
        program_id=lambda axis: program,
        constexpr=None, range=range, static_range=range,
    )  # fmt: skip
    names = {"tl": numpy_as_tl, "save": save, "deepcopy": copy.deepcopy}
    names["trips"] = itertools.repeat(None, _MOST_TRIPS)
    module = ast.fix_missing_locations(_AsValues().visit(ast.parse(text)))
    exec(compile(module, "<reference>", "exec"), names)  # noqa: S102
    for program in range(PROGRAMS):
        with np.errstate(over="ignore"):
            names["kernel"](0, _DATA)


def interpret(kernel, grid, arguments):
    """Unlike the other ways to launch, this takes the kernel and not its IR."""
    with naiad.knobs.runtime.scope():
        naiad.knobs.runtime.interpret = True
        kernel[grid](*arguments)


@dataclass(frozen=True)
class Script:
    text: str

    def _memory(self):
        data = np.random.default_rng(0).integers(0, 64, _DATA)
        return np.concatenate([data, np.full(PROGRAMS * SLOTS * SLOT, -1)]).astype(np.int32)

    def expected(self):
        run_as_python(self.text, memory := self._memory())
        return memory[_DATA:]

    def differences(self, launch):
        """A line for each store whose elements `launch` gets wrong."""
        wanted, (data, found) = self.expected(), map(np.copy, np.split(self._memory(), [_DATA]))
        kernel = naiad.jit_source(self.text, {"save": save})
        if launch is not interpret:
            kernel = lower(kernel, {"data": "*i32", "out": "*i32"})
            verify(kernel)
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            launch(kernel, (PROGRAMS,), [data, found])
        wrong = np.flatnonzero(wanted != found)
        firsts = wrong[np.unique(wrong // SLOT, return_index=True)[1]]
        return [
            f"program {n // SLOT // SLOTS}, out[{n % (SLOT * SLOTS)}]: {found[n]} for {wanted[n]}"
            for n in firsts[:4]
        ]

    def check(self, launch):
        lines = self.differences(launch)
        assert not lines, "\n".join([*lines, self.text])


def random_script(seed):
    return Script(random_source(seed))


def _places(module):
    """Each statement, as its block and its position there. Outer ones come first."""
    blocks = (getattr(node, name, None) for node in ast.walk(module) for name in ("body", "orelse"))
    return [(block, n) for block in blocks if type(block) is list for n in range(len(block))]


def _edits(script, position):
    """Without the statement at `position`, or with one of its blocks in its place."""
    for part in (None, "body", "orelse"):
        module = ast.parse(script.text)
        block, n = _places(module)[position]
        if part is None or isinstance(block[n], ast.If | ast.For | ast.While):
            old, block[n : n + 1] = block[n], getattr(block[n], part) if part else []
            if block or not isinstance(old, ast.Pass):
                block[:] = block or [ast.Pass()]
                yield Script(ast.unparse(module) + "\n")


def is_valid(script):
    """Whether Python still runs it. An edit can take away a variable or the loop of a `break`."""
    try:
        script.expected()
    except Exception:  # noqa: BLE001
        return False
    return True


def shrink_script(script, still_fails):
    while True:
        before, position = script, 0
        while position < len(_places(ast.parse(script.text))):
            smaller = next(filter(still_fails, _edits(script, position)), None)
            script, position = smaller or script, position + (smaller is None)
        if script is before:
            return script
