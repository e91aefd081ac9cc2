"""What the passes make of small kernels. tests/differential runs their results."""

import textwrap

import pytest

from naiad.gpu import lower
from naiad.gpu import ops as gpu
from naiad.gpu.passes.preparing.padding import pad
from naiad.ir import ops, parse_function, print_function
from naiad.ir.errors import CompilationError
from naiad.ir.passes import eliminate_dead_code


def kernel(body, element="f32"):
    """`%xs` and `%ys` point to 1024 consecutive elements of two arguments that do not overlap."""
    x, y = (f"*{element} {{divisibility=16, alias_group={group}}}" for group in range(2))
    return f"""
        func @f(%x: {x}, %y: {y}, %n: i32 {{divisibility=16}}) {{
          %i = iota 1024 : i32[1024]
          %xb = broadcast %x : *{element}[1024]
          %yb = broadcast %y : *{element}[1024]
          %xs = addptr %xb, %i : *{element}[1024]
          %ys = addptr %yb, %i : *{element}[1024]
          %zero = constant 0 : i32
          %step = constant 1024 : i32
          {body}
        }}"""


def outline(region):
    """The ops that move data or wait, with a region in brackets."""
    words = []
    for op in region.ops:
        if isinstance(op, ops.For | ops.If | ops.While):
            words += [f"{op.mnemonic}[{outline(nested)}]" for nested in op.regions]
        elif isinstance(op, gpu.Exchange | gpu.Fold | ops.Dot) or op.effects:
            words += [] if isinstance(op, gpu.Program | gpu.Allocate) else [op.mnemonic]
    return (
        " ".join(word.removeprefix("gpu.") for word in words)
        .replace("shared.", "")
        .replace("ring.", "")
    )


def test_a_copy_is_vectors_in_one_layout(scheduled):
    text = print_function(scheduled(kernel("%v = load %xs : f32[1024]\n store %ys, %v")))
    assert text.partition("\n")[2] == textwrap.dedent("""\
        |  gpu.program 2
        |  %xb = broadcast %x : *f32[1024] L
        |  %i = iota 1024 : i32[1024] L
        |  %xs = addptr %xb, %i : *f32[1024] L
        |  %v = gpu.load %xs nearby=1024 contiguous=1024 vector=4 : f32[1024] L
        |  %yb = broadcast %y : *f32[1024] L
        |  %ys = addptr %yb, %i : *f32[1024] L
        |  gpu.store %ys, %v nearby=1024 contiguous=1024 vector=4
        |}
        """).replace("|", "").replace("L", "@[[4, 8, 16, 32, 64, 128], [256]]")


def test_padding_is_masked_and_never_summed():
    function = parse_function("""
        func @f(%p: *i32) {
          %ps = broadcast %p : *i32[6]
          %v = load %ps : i32[6]
          %least = reduce [%v] axis=0 : i32 combiner(%a: i32, %b: i32) {
            %c = binary min %a, %b : i32
            yield %c
          }
          store %p, %least
        }""")
    pad(function)
    eliminate_dead_code(function)
    assert print_function(function) == textwrap.dedent("""\
        func @f(%p: *i32) {
          %ps = broadcast %p : *i32[8]
          %0 = iota 8 : i32[8]
          %1 = constant 6 : i32
          %2 = broadcast %1 : i32[8]
          %3 = compare lt %0, %2 : i1[8]
          %v = load %ps mask=%3 : i32[8]
          %4 = iota 8 : i32[8]
          %5 = constant 6 : i32
          %6 = broadcast %5 : i32[8]
          %7 = compare lt %4, %6 : i1[8]
          %8 = constant 2147483647 : i32
          %9 = broadcast %8 : i32[8]
          %10 = select %7, %v, %9 : i32[8]
          %least = reduce [%10] axis=0 : i32 combiner(%a: i32, %b: i32) {
            %c = binary min %a, %b : i32
            yield %c
          }
          store %p, %least
        }
        """)


def total(name, source):
    return f"""%{name} = reduce [{source}] axis=0 : f32 combiner(%a: f32, %b: f32) {{
          %c = binary add %a, %b : f32
          yield %c
        }}
        """


def loop(body, hints=""):
    return f"for %zero, %n, %step, [] {hints} body(%k: i32) {{\n{body}\n}}"


MOVING = """%kb = broadcast %k : i32[1024]
    %from = addptr %xs, %kb : *f32[1024]
    %to = addptr %ys, %kb : *f32[1024]
    %v = load %from : f32[1024]
    """
SHIFTED = "%nb = broadcast %n : i32[1024]\n %shifted = addptr %xs, %nb : *f32[1024]\n"
LOADED = "%v = load %xs : f32[1024]\n"

OUTLINES = {
    "in place": (LOADED + "store %xs, %v", "load store"),
    "overlapping": (LOADED + SHIFTED + "store %shifted, %v", "load barrier store"),
    "a scalar that all threads read": ("%s = load %x : f32\n store %x, %s", "load barrier store"),
    "scalars that one thread writes": (
        "%s = load %y : f32\n store %x, %s\n store %x, %s",
        "load store store",
    ),
    "a release": (
        LOADED
        + "%s = constant 1.0 : f32\n %o = atomic add %y, %s ordering=release : f32\n store %xs, %v",
        "load barrier atomic store",
    ),
    "a loop over aligned blocks": (loop(MOVING + "store %to, %v"), "for[load store]"),
    "a loop whose blocks may overlap": (
        loop(MOVING + "store %to, %v").replace("%step", "%n"),
        "for[load barrier store]",
    ),
    "a store before a loop": (
        LOADED + "store %ys, %v\n" + loop("%s = load %y : f32\n store %x, %s"),
        "load store barrier for[load store]",
    ),
    "a transpose": (
        LOADED
        + """%m = reshape %v : f32[4, 256]
        %t = transpose %m order=[1, 0] : f32[256, 4]
        %w = reshape %t : f32[1024]
        store %ys, %w
        store %ys, %w""",
        "load write barrier read store store",
    ),
    "two sums": (
        LOADED + total("s", "%v") + total("t", "%v") + "store %y, %s\n store %y, %t",
        "load fold write barrier read fold fold write barrier read fold store store",
    ),
    "one sum in a loop": (
        loop(MOVING + total("s", "%v") + "store %y, %s"),
        "for[load fold barrier write barrier read fold store]",
    ),
    "unrolling": (
        loop(MOVING + "store %to, %v", "unroll=2"),
        "for[load store load store] for[load store]",
    ),
    "three stages": (
        loop(MOVING + "store %to, %v", "num_stages=3"),
        "acquire copy commit for[wait barrier acquire copy commit read store release] wait",
    ),
    "two stages": (
        loop(MOVING + "store %to, %v", "num_stages=2"),
        "acquire copy commit for[wait barrier read store release barrier acquire copy commit] wait",
    ),
    "stages for what the loop writes": (
        loop(MOVING + "store %from, %v", "num_stages=3"),
        "for[load store]",
    ),
}


@pytest.mark.parametrize("name", OUTLINES)
def test_conversions_pipelines_and_barriers(scheduled, name):
    body, expected = OUTLINES[name]
    assert outline(scheduled(kernel(body)).body) == expected


@pytest.mark.parametrize("stages", [2, 3, 5])
def test_a_ring_has_one_slot_fewer_than_the_stages(scheduled, stages):
    function = scheduled(kernel(loop(MOVING + "store %to, %v", f"num_stages={stages}")))
    assert function.body.ops[0].shared_bytes == 4096 * (stages - 1)


CHAIN = """%v = load %xs : f16[1024]
    %m = reshape %v : f16[32, 32]
    %z = constant 0.0 : f32
    %acc = broadcast %z : f32[32, 32]
    %t = transpose %m order=[1, 0] : f16[32, 32]
    %first = dot %t, %m, %acc : f32[32, 32]
    %half = cast %first : f16[32, 32]
    %second = dot %half, %t, %acc : f32[32, 32]
    %narrow = cast %second : f16[32, 32]
    %flat = reshape %narrow : f16[1024]
    store %ys, %flat"""


def test_a_chain_of_dots_stays_in_registers_and_one_buffer_serves_three_operands(scheduled):
    assert (
        outline(scheduled(kernel(CHAIN, "f16")).body) == "load write barrier dot dot exchange store"
    )


def test_a_dot_is_pipelined_without_a_hint_and_hides_the_copies(scheduled):
    body = MOVING.replace("f32", "f16") + CHAIN.partition("\n")[2].replace("%ys", "%to")
    function = scheduled(kernel(loop(body), "f16"))
    assert outline(function.body) == (
        "acquire copy commit for[wait barrier acquire overlapped_dot dot release exchange store] wait"
    )
    (dot,) = (op for op in function.body.walk() if type(op) is gpu.OverlappedDot)
    assert outline(dot.meanwhile) == "copy commit"


def test_a_remainder_of_unknown_sign_gets_a_second_loop(scheduled):
    wrapped = """%nb = broadcast %n : i32[1024]
        %ramp = binary add %i, %nb : i32[1024]
        %wrapped = binary rem %ramp, %nb : i32[1024]
        %from = addptr %xb, %wrapped : *f32[1024]
        """
    function = scheduled(kernel(wrapped + loop("%v = load %from : f32[1024]\n store %ys, %v")))
    assert outline(function.body) == "if[for[load store]] if[for[load store]]"
    assert [op.vector for op in function.body.walk() if type(op) is gpu.Load] == [4, 1]


def test_buffers_share_memory_only_when_their_lives_are_apart(scheduled):
    def gather(name, source):
        return f"%{name} = gather {source}, %i axis=0 : f32[1024]\n"

    apart = scheduled(kernel(LOADED + gather("a", "%v") + gather("b", "%a") + "store %ys, %b"))
    assert apart.body.ops[0].shared_bytes == 4096
    assert outline(apart.body) == "load write barrier pick barrier write barrier pick store"
    inside = loop(MOVING + gather("a", "%v") + "store %to, %a", "num_stages=3")
    assert scheduled(kernel(inside)).body.ops[0].shared_bytes == 3 * 4096


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  gpu.program 2\n", "", "starts with gpu.program"),
        ("i32[1024] @[[4, 8,", "i32[1024] @[[4, 4,", "no valid layout"),
        ("i32[1024] @[[4, 8,", "i32[1024] @[[8, 4,", "addptr cannot use the layouts"),
    ],
)
def test_an_edited_schedule_is_checked(scheduled, isa, old, new, message):
    text = print_function(scheduled(kernel(LOADED + "store %ys, %v")))
    with pytest.raises(CompilationError, match=message):
        lower(parse_function(text.replace(old, new)), isa)
