"""Each case is a function body, in which `;` ends a line and `print` stands for any use."""

import pytest

from naiad.ir.passes import eliminate_dead_code, simplify

PRELUDE = """func @f(%n: i32, %m: i32, %x: f32, %h: f16, %e: f8e5, %flag: i1, %p: *f32, %q: *i32) {
  %i = iota 4 : i32[4]
  %zero = constant 0 : i32
  %one = constant 1 : i32
  %true = constant 1 : i1
  %false = constant 0 : i1
  %column = reshape %i : i32[4, 1]
  %row = reshape %i : i32[1, 4]
  %start = broadcast %n : i32[4, 4]
  %square = dot %column, %row, %start : i32[4, 4]
  print "" values=[%i, %zero, %one, %true, %false, %column, %row, %square]
"""


def kernel(body):
    use = gives("r") if "%r =" in body else ""
    return "\n".join([PRELUDE, *body.split(";"), use, "}"])


def gives(name):
    return f'print "" values=[%{name}]'


REWRITES = {
    "x + 0": ("%r = binary add %zero, %n : i32", gives("n")),
    "x * 1": ("%s = broadcast %one : i32[4]; %r = binary mul %i, %s : i32[4]", gives("i")),
    "x * 0": ("%r = binary mul %n, %zero : i32", gives("zero")),
    "x - x": ("%r = binary sub %n, %n : i32", "%r = constant 0 : i32"),
    "x % 1": ("%r = binary rem %n, %one : i32", "%r = constant 0 : i32"),
    "x and true": ("%r = binary and %flag, %true : i1", gives("flag")),
    "x or true": ("%r = binary or %flag, %true : i1", gives("true")),
    "x * 1.0": ("%c = constant 1.0 : f32; %r = binary mul %c, %x : f32", gives("x")),
    "x + -0.0": ("%c = constant -0.0 : f32; %r = binary add %x, %c : f32", gives("x")),
    "two negations": ("%a = unary neg %x : f32; %r = unary neg %a : f32", gives("x")),
    "pointer + 0": ("%r = addptr %p, %zero : *f32", gives("p")),
    "integers wrap": (
        "%c = constant 100 : i8; %r = binary add %c, %c : i8",
        "%r = constant -56 : i8",
    ),
    "division truncates": (
        "%a = constant -7 : i32; %b = constant 2 : i32; %r = binary div %a, %b : i32",
        "%r = constant -3 : i32",
    ),
    "floats round in their type": (
        "%a = constant 2048.0 : f16; %b = constant 1.0 : f16; %r = binary add %a, %b : f16",
        "%r = constant 2048.0 : f16",
    ),
    "a constant tile": (
        "%a = broadcast %one : i32[4]; %r = cast %a : f32[4]",
        "%a = constant 1.0 : f32; %r = broadcast %a : f32[4]",
    ),
    "select on a constant": ("%r = select %false, %n, %m : i32", gives("m")),
    "a mask that iota decides": (
        "%a = constant 4 : i32; %b = broadcast %a : i32[4]; %r = compare lt %i, %b : i1[4]",
        "%a = constant 1 : i1; %r = broadcast %a : i1[4]",
    ),
    "a full mask": ("%r = load %p mask=%true other=%x : f32", "%r = load %p : f32"),
    "an empty mask": ("%r = load %p mask=%false other=%x : f32", gives("x")),
    "an empty store": ("store %p, %x mask=%false", ""),
    "a true assertion": ("assert %true", ""),
    "floats there and back": ("%a = cast %h : f32; %r = cast %a : f16", gives("h")),
    "integers there and back": ("%a = cast %n : u64; %r = cast %a : i32", gives("n")),
    "bitcasts": ("%a = bitcast %p : *i8; %r = bitcast %a : *f32", gives("p")),
    "reshapes": ("%a = reshape %column : i32[2, 2]; %r = reshape %a : i32[4]", gives("i")),
    "transposes": (
        "%a = transpose %square order=[1, 0] : i32[4, 4]; %r = transpose %a order=[1, 0] : i32[4, 4]",
        gives("square"),
    ),
    "a broadcast goes last": (
        "%a = broadcast %column : i32[4, 8]; %r = transpose %a order=[1, 0] : i32[8, 4]",
        "%a = reshape %i : i32[1, 4]; %r = broadcast %a : i32[8, 4]",
    ),
    "a new axis of a broadcast": (
        "%a = broadcast %row : i32[8, 4]; %r = reshape %a : i32[8, 1, 4]",
        "%a = reshape %i : i32[1, 1, 4]; %r = broadcast %a : i32[8, 1, 4]",
    ),
    "split of join": (
        (
            "%a = concat %column, %square axis=1 : i32[4, 5];"
            "%r = slice %a axis=1 start=1 size=4 : i32[4, 4]"
        ),
        gives("square"),
    ),
    "scalars stay scalar": (
        "%a = broadcast %n : i32[4]; %b = broadcast %m : i32[4]; %r = binary mul %a, %b : i32[4]",
        "%a = binary mul %n, %m : i32; %r = broadcast %a : i32[4]",
    ),
    "a column stays a column": (
        (
            "%a = broadcast %column : i32[4, 8]; %b = broadcast %n : i32[4, 8];"
            "%r = binary mul %a, %b : i32[4, 8]"
        ),
        (
            "%b = broadcast %n : i32[4, 1]; %c = binary mul %column, %b : i32[4, 1];"
            "%r = broadcast %c : i32[4, 8]"
        ),
    ),
    "a constant if": (
        "%r = if %true : i32 then {; store %p, %x; yield %n;} otherwise {; barrier; yield %m;}",
        f"store %p, %x; {gives('n')}",
    ),
    "a loop of no trip": (
        "%r = for %one, %zero, %one, [%n] : i32 body(%k: i32, %c: i32) {; barrier; yield %k;}",
        gives("n"),
    ),
    "a loop of one trip": (
        (
            "%r = for %zero, %one, %one, [%n] : i32 body(%k: i32, %c: i32) {;"
            "%s = binary add %c, %k : i32; store %q, %s; yield %m;}"
        ),
        f"store %q, %n; {gives('m')}",
    ),
    "a value that a loop only passes on": (
        "%r = for %zero, %n, %one, [%m] : i32 body(%k: i32, %c: i32) {; store %q, %c; yield %c;}",
        f"for %zero, %n, %one, [] body(%k: i32) {{; store %q, %m;}}; {gives('m')}",
    ),
    "a branch in a combiner": (
        (
            "%r = reduce [%i] axis=0 : i32 combiner(%a: i32, %b: i32) {;"
            "%c = if %flag : i32 then {; %d = binary div %a, %b : i32; yield %d;} otherwise {; yield %b;};"
            "yield %c;}"
        ),
        (
            "%r = reduce [%i] axis=0 : i32 combiner(%a: i32, %b: i32) {;"
            "%d = binary div %a, %b : i32; %c = select %flag, %d, %b : i32; yield %c;}"
        ),
    ),
    "a sum with a dot": (
        (
            "%z = broadcast %zero : i32[4, 4]; %d = dot %column, %row, %z : i32[4, 4];"
            "%r = binary add %square, %d : i32[4, 4]"
        ),
        "%r = dot %column, %row, %square : i32[4, 4]",
    ),
}

LEFT_ALONE = {
    "x + 0.0 changes -0.0": "%c = constant 0.0 : f32; %r = binary add %x, %c : f32",
    "x * 0.0 keeps NaN": "%c = constant 0.0 : f32; %r = binary mul %x, %c : f32",
    "x - x keeps NaN": "%r = binary sub %x, %x : f32",
    "0 - x": "%r = binary sub %zero, %n : i32",
    "1 / x": "%r = binary div %one, %n : i32",
    "floats through a narrower type": "%a = cast %x : f16; %r = cast %a : f32",
    "floats through another 16 bits": "%a = cast %h : bf16; %r = cast %a : f16",
    "an 8-bit infinity saturates": "%a = cast %e : f32; %r = cast %a : f8e5",
    "integers through a float": "%a = cast %n : f32; %r = cast %a : i32",
    "a pointer through an integer": "%a = bitcast %p : i64; %r = bitcast %a : *f32",
    "the bits of a NaN": "%a = constant 2139095041 : i32; %r = bitcast %a : f32",
    "an approximated function": "%a = constant 2.0 : f32; %r = math exp [%a] : f32",
    "a mask that cuts iota": (
        "%a = constant 3 : i32; %b = broadcast %a : i32[4]; %r = compare lt %i, %b : i1[4]"
    ),
    "an other of -0.0": "%a = constant -0.0 : f32; %r = load %p mask=%flag other=%a : f32",
    "a false assertion": "assert %false",
    "a reshape that mixes axes": "%a = broadcast %row : i32[2, 4]; %r = reshape %a : i32[4, 2]",
    "a row and a column": (
        "%a = broadcast %column : i32[4, 4]; %b = broadcast %row : i32[4, 4];"
        "%r = binary add %a, %b : i32[4, 4]"
    ),
    "assembly on a broadcast": (
        '%a = broadcast %n : i32[4]; %r = asm t [%a] constraints="" returns=[i32] : i32[4]'
    ),
    "a branch outside a combiner": (
        "%r = if %flag : i32 then {; %d = binary div %n, %m : i32; yield %d;} otherwise {; yield %m;}"
    ),
    "a branch that loads in a map": (
        "%r = map [%i] : i32[4] body(%a: i32) {;"
        "%c = if %flag : i32 then {; %d = load %q : i32; yield %d;} otherwise {; yield %a;}; yield %c;}"
    ),
    "a dot with two uses": (
        "%z = broadcast %zero : i32[4, 4]; %d = dot %column, %row, %z : i32[4, 4];"
        f"{gives('d')}; %r = binary add %square, %d : i32[4, 4]"
    ),
    "a dot with imprecise terms": (
        "%z = broadcast %zero : i32[4, 4];"
        "%d = dot %column, %row, %z max_imprecise_terms=32 : i32[4, 4];"
        "%r = binary add %square, %d : i32[4, 4]"
    ),
}


@pytest.mark.parametrize("name", REWRITES)
def test_rewrites(golden, name):
    before, after = REWRITES[name]
    golden(simplify, eliminate_dead_code, before=kernel(before), after=kernel(after))


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_leaves_alone(golden, name):
    golden(simplify, before=kernel(LEFT_ALONE[name]))
