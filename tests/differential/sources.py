"""Random kernel source: control flow, helpers, indexing and assignment to parts of tiles.

Every variable holds small numbers, none negative, so that Python's integers and the language's agree. In each
function `x` and `y` are tiles of one shape, `m` is a mask and `p` pointers of that shape, and `pair`
is a tuple. The other variables are scalars, and `path` is a hash of the blocks that have run. A *scope* is the set of those that are sure to have a
value, or None where control cannot arrive.
"""

import itertools
import math
import random

#: The elements that a store may take, and the number of such places for each program.
SLOT, SLOTS = 256, 12
_SIZES = [1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 17, 24, 32, 40, 48]
_TYPES = ["int32", "int32", "int8", "uint8", "int16", "int64"]
_STATE = "path, x, y, m, p, pair"


def _indented(lines):
    return ["    " + line for line in lines]


def _meet(*scopes):
    reached = [scope for scope in scopes if scope is not None]
    return frozenset.intersection(*reached) if reached else None


class Writer:
    def __init__(self, seed):
        self.random = random.Random(f"source {seed}")
        self.pick, self.between = self.random.choice, self.random.randint
        self.shape = (SLOT + 1,)
        while math.prod(self.shape) > SLOT:
            self.shape = tuple(self.random.choices(_SIZES, k=self.pick([1, 2, 2, 2, 3])))
        self.type = "tl." + self.pick(_TYPES)
        #: Tiles cost far more to compile than scalars, so kernels lean to one or the other.
        self.tile_share = self.pick([0.1, 0.3, 0.9])
        self.numbers, self.helpers = itertools.count(), []
        self.in_helper, self.room = False, 0

    def chance(self, share):
        return self.random.random() < share

    # Expressions

    def name(self, scope):
        return self.pick(sorted(scope))

    def scalar(self, scope):
        a, b = self.name(scope), self.name(scope)
        if self.chance(self.tile_share / 2):
            place = ", ".join(self.position(size, scope) for size in self.shape)
            part = f"{self.pick('xy')}[{self.index(scope)}]"
            read = [f"x[{place}]", f"tl.load(p[{place}])", f"tl.sum({part}[None])"]
            return f"tl.cast({self.pick(read)}, tl.int32) & 63"
        if self.chance(0.1):
            return f"{a} if {self.test(scope)} else {self.pick([b, 5])}"
        plain = [f"({a} * 3 + {b} + 1) & 63", f"({a} + {self.between(1, 9)}) & 63"]
        return self.pick([*plain, *plain, a, "pair[0]", "7", f"min({a}, {b} + 2)"])

    def test(self, scope):
        a, b = self.name(scope), self.name(scope)
        plain = f"({a} + {b} * 2) % {self.between(2, 4)} == {self.between(0, 1)}"
        others = [f"{a} < {b}", f"2 < {a} <= {b}", f"not {a} & 1", f"{a} & 2 and {b} < 30"]
        return self.pick([*[plain] * 8, *others, f"{a} == 1 or {plain}", "True", "False"])

    def position(self, size, scope):
        late = f"{self.name(scope)} % {size}"
        return self.pick([str(self.between(-size, size - 1)), late, f"{late} - {size}"])

    def run(self, size, length, scope):
        """A slice that picks `length` of `size` positions."""
        steps = [s for s in (1, 1, 1, 2, 2, 3, 4, 7) if s * (length - 1) < size]
        step = self.pick(steps)
        span = step * (length - 1) + 1
        spare = size - span
        if self.chance(0.3):
            start = f"{self.name(scope)} % {spare + 1}"
            if spare and self.chance(0.3):
                start = f"{self.name(scope)} % {spare}"
                return f"{start} + {span} : {start} : {-step}"
            return f"{start} : {start} + {span} : {step}"
        low = self.pick([0, spare, self.between(0, spare), self.between(0, spare) // span * span])
        first, last = low, low + span - 1
        if self.chance(0.25):
            first, last, step = last, first, -step
        stop = last + (1 if step > 0 else -1) * self.between(1, abs(step))
        beyond = ["", 99 if step > 0 else -99]
        starts = [first, first - size, *(beyond[:1] if first == (step < 0) * (size - 1) else ())]
        stops = [stop, stop - size] if 0 <= stop < size else beyond
        return f"{self.pick(starts)}:{self.pick(stops)}" + f":{step}" * (step != 1)

    def lengths(self):
        """How many positions a part has along each axis. None drops the axis."""
        return [self.pick([None, n, max(n // 2, 1), self.between(1, n)]) for n in self.shape]

    def index(self, scope, lengths=None):
        entries = []
        for size, length in zip(self.shape, lengths or self.lengths()):
            if length is None:
                entries.append(self.position(size, scope))
            else:
                is_whole = length == size and self.chance(0.7)
                entries.append(":" if is_whole else self.run(size, length, scope))
        if ":" in entries and self.chance(0.4):
            entries[entries.index(":")] = "..."
        elif entries[1:] and entries[-1] == ":":
            entries.pop()
        if not lengths and self.chance(0.15):
            entries.insert(self.between(0, len(entries)), "None")
        return ", ".join(entries)

    def tile(self, scope, lengths=None):
        """An expression of the type of `x`, and with its shape or that of a part."""
        if lengths is None:
            x, y, m, p = *self.random.sample("xy", 2), "m", "p"
            axis = self.between(0, len(self.shape) - 1)
            size = self.shape[axis]
            order = f"(tl.arange(0, {size}) * 5 + {self.name(scope)}) % {size} - 1"
            own = ["pair[1]", f"{x}[{':, ' * axis}{order}]"]
        else:
            names = *self.random.sample("xy", 2), "m", "p"
            x, y, m, p = (f"{name}[{self.index(scope, lengths)}]" for name in names)
            own = [x]
        mixed = f"tl.cast(({x} * 3 + {self.pick([y, self.name(scope)])}) & 63, {self.type})"
        loaded = f"tl.cast(tl.load({p}, {m}, 9), {self.type})"
        return self.pick([x, mixed, mixed, loaded, f"tl.where({m}, {x}, {y})", *own])

    # Statements give their lines and the scope after them.

    def assign_tile(self, scope):
        name, lengths = self.pick("xxy"), self.lengths()
        index, other = (self.index(scope, lengths) for _ in range(2))
        value = self.tile(scope, lengths)
        narrow = [length and self.pick([1, length]) for length in lengths]
        flipped = "[::-1]" * any(lengths)
        return self.pick([
            f"{name}[{index}] = {value}",
            f"{name}[{index}] = {self.tile(scope, narrow)}",
            f"{name}[{index}]{flipped} = {value}",
            f"{name}[{index}] = {self.scalar(scope)}",
            f"{name}[{index}] {self.pick('^|&')}= {value}",
            f"x[{index}], {name}[{other}] = {name}[{other}], x[{index}]",
            f"m[{index}] = {self.pick([f'{value} > 20', f'~m[{other}]', 'True'])}",
            f"p[{index}] = p[{other}]",
            f"{name} = {self.tile(scope)}",
            f"{name} ^= {self.tile(scope)}",
            self.pick(["x, y = y, x", "y = x", f"pair = {self.name(scope)}, {name}"]),
        ])  # fmt: skip

    def assign(self, scope):
        if self.chance(self.tile_share):
            return [self.assign_tile(scope)], scope
        target = self.pick("abctuK")
        if self.chance(0.2):
            return [f"{target}, b = {self.name(scope)}, {self.scalar(scope)}"], scope | {target}
        return [f"{target} = {self.scalar(scope)}"], scope | {target}

    def store(self, value, slot=None):
        slot = self.between(6, SLOTS - 1) if slot is None else slot
        return f"save(out + {slot * SLOT}, {value})"

    def observe(self, scope):
        part = f"{self.pick('xym')}[{self.index(scope)}]"
        return [self.store(part if self.chance(self.tile_share) else self.digest(scope))], scope

    @staticmethod
    def digest(scope):
        terms = (f"{name} * {67 * n + 1}" for n, name in enumerate(sorted(scope)))
        return " + ".join(["path", *terms])

    def call(self, scope):
        arguments = f"out, {_STATE}, {', '.join(self.name(scope) for _ in 'abc')}"
        return [
            f"path, {self.pick('abc')}, {self.pick('xy')} = {self.pick(self.helpers)}({arguments})"
        ], scope

    def returning(self, scope):
        if self.in_helper:
            return [f"return path, {self.scalar(scope)}, {self.pick(['x', 'y', self.tile(scope)])}"]
        return [self.store(self.digest(scope)), "return"]

    def leave(self, scope, loop):
        """`loop` collects the scope at each `break` and `continue`."""
        word = self.pick(["return", *["break", "continue"] * 2 * (loop is not None)])
        if word == "return":
            return self.returning(scope), None
        loop[word].append(scope)
        return [word], None

    def branch(self, scope, depth, loop):
        lines, ends = [], []
        for word in ["if", *["elif"] * self.pick([0, 0, 0, 1, 2])]:
            body, end = self.block(scope, depth, loop, leaves=0.4)
            lines += [f"{word} {self.test(scope)}:", *body]
            ends.append(end)
        otherwise, end = self.otherwise(scope, depth, loop)
        return lines + otherwise, _meet(*ends, end)

    def otherwise(self, scope, depth, loop):
        if self.chance(0.5):
            return [], scope
        lines, end = self.block(scope, depth, loop, leaves=0.15)
        return ["else:", *lines], end

    def loop(self, scope, depth, outer):
        kind = self.pick(["range", "range", "unrolled", "while", "endless"])
        a, own = self.name(scope), {"break": [], "continue": []}
        index, counter = self.pick("iijab"), f"n{next(self.numbers)}"
        inside, last = scope | {index}, scope
        if kind == "range":
            bounds = [f"{a} % 4", f"{a} % 5, 0, -2", f"1, 5, {a} % 2 + 1", "3", "1", f"{a}, 3"]
            head = [f"for {index} in {self.pick(['range', 'tl.range'])}({self.pick(bounds)}):"]
        elif kind == "unrolled":
            items = self.pick(["tl.static_range(2)", "tl.static_range(3, 0, -1)", f"({a}, 4)"])
            head = [f"for {index} in {items}:"]
        else:
            test, inside = f"{counter} < {a} % 4", scope
            if kind == "endless":
                test = "True"
            elif self.chance(0.3):
                test, inside = f"(t := {a} % 4) > {counter}", scope | {"t"}
                last = inside
            head = [f"{counter} = 0", f"while {test}:", f"    {counter} += 1"]
        if kind == "endless":
            lines, inside = self.assign(inside)
            head += _indented([*lines, f"if {counter} > {a} % 4:", "    break"])
            own["break"].append(inside)
        body, end = self.block(inside, depth, own, leaves=0.1)
        if kind == "unrolled":
            last = _meet(end, *own["continue"])
        otherwise = []
        if kind == "endless":
            last = None
        elif last is not None:
            otherwise, last = self.otherwise(last, depth, outer)
        return head + body + otherwise, _meet(last, *own["break"])

    def block(self, scope, depth, loop, leaves=0.0, count=None):
        lines = []
        for _ in range(count or self.between(0, 3)):
            self.room -= 1
            simple = [*[self.assign] * 5, self.observe, *[self.call] * 2 * bool(self.helpers)]
            if loop and self.chance(0.4):
                more = [f"if {self.test(scope)}:", *_indented(self.leave(scope, loop)[0])]
            elif depth and self.room > 0 and self.chance(0.55):
                more, scope = self.pick([self.branch, self.loop])(scope, depth - 1, loop)
            else:
                more, scope = self.pick(simple)(scope)
            lines += more
            if scope is None:
                return _indented(lines), None
        if self.chance(0.8):
            lines.append(f"path = (path * 5 + {next(self.numbers) + 1}) % 65521")
        if self.chance(leaves):
            more, scope = self.leave(scope, loop)
            lines += more
        return _indented(lines or ["pass"]), scope

    def helper(self):
        self.in_helper, self.room, name = True, 4, f"helper{len(self.helpers)}"
        body, scope = self.block(frozenset("abcK"), 2, None, count=2)
        end = _indented(self.returning(scope)) if scope else []
        self.helpers.append(name)
        return [f"def {name}(out, {_STATE}, a, b, c, K: tl.constexpr = 2):", *body, *end]

    def kernel(self):
        self.in_helper, self.room = False, self.pick([4, 8, 14])
        start = [
            "a = tl.program_id(0)",
            f"out += a * {SLOT * SLOTS}",
            "b, c, path = a * 7 % 5, a * a % 11, 0",
            f"p = data + tl.reshape(tl.arange(0, {math.prod(self.shape)}), {self.shape})",
            f"x, y = tl.cast(tl.load(p + a), {self.type}), tl.cast(tl.load(p + 99), {self.type})",
            "m, pair = x > y, (c, y)",
        ]
        body, scope = self.block(frozenset("abcK"), 3, None, count=self.between(2, 4))
        results = (
            [self.digest(scope), "x", "y", "m", "tl.load(p)", "pair[1] + pair[0]"] if scope else []
        )
        end = [self.store(value, slot) for slot, value in enumerate(results)]
        head = "def kernel(data, out, K: tl.constexpr = 3):"
        return [head, *_indented(start), *body, *_indented(end)]


def random_source(seed):
    writer = Writer(seed)
    helpers = [line for _ in range(writer.pick([0, 0, 1, 1, 2])) for line in writer.helper()]
    return "\n".join([*helpers, *writer.kernel(), ""])
