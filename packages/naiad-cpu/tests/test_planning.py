"""What is fused, stored and copied. The differential tests check that the results are right."""

from naiad.cpu.planning import Need, make_plan
from naiad.cpu.preparing import prepare
from naiad.ir import Facts, ops, parse_function, verify
from naiad.llvm.targets import named_target

FEATURES = named_target("haswell").features
GRANULE = 32

ROWS = """
  %i = iota 256 : i32[256]
  %ns = broadcast %n : i32[256]
  %live = compare lt %i, %ns : i1[256]
  %xs = broadcast %x : *f32[256]
  %ys = broadcast %y : *f32[256]
  %from = addptr %xs, %i : *f32[256]
  %to = addptr %ys, %i : *f32[256]
"""
SUM = """combiner(%l: f32, %r: f32) {
    %s = binary add %l, %r : f32
    yield %s
  }"""


class Planned:
    def __init__(self, body, overlapping=False, reorder=True):
        self.function = parse_function(f"func @f(%x: *f32, %y: *f32, %n: i32) {{{ROWS}{body}\n}}")
        x, y, _ = self.function.body.arguments
        self.function.facts = {x: Facts(1, 0), y: Facts(1, 0 if overlapping else 1)}
        prepare(self.function, FEATURES, reorder)
        verify(self.function)
        self.plan = make_plan(self.function, GRANULE)

    def all(self, kind):
        return [op for op in self.function.body.walk() if type(op) is kind]

    @property
    def in_memory(self):
        riding = [tile for tiles in self.plan.passengers.values() for tile in tiles]
        return {type(tile.producer) for tile in [*self.plan.stored, *riding]}

    @property
    def copied(self):
        return [self.plan.needs[load.result] is Need.DENSE for load in self.all(ops.Load)]


COPY = """
  %v = load %from mask=%live : f32[256]
  %e = math exp [%v] : f32[256]
  store {target}, %e mask=%live
"""


def test_a_chain_from_a_load_to_a_store_keeps_nothing_in_memory():
    planned = Planned(COPY.format(target="%to"))
    assert planned.in_memory == set()
    assert planned.copied == [False]


def test_arguments_that_may_overlap_are_compared_at_run_time():
    planned = Planned(COPY.format(target="%to"), overlapping=True)
    assert planned.copied == [False]
    assert list(planned.plan.apart.values()) == [[(0, 1)]]


def test_a_tile_is_copied_if_a_store_to_the_same_argument_may_overwrite_it():
    shifted = "%next = addptr %from, %ns : *f32[256]" + COPY.format(target="%next")
    assert Planned(shifted).copied == [True]


def test_a_tile_that_is_overwritten_in_step_is_not_copied():
    planned = Planned(COPY.format(target="%from"))
    assert planned.copied == [False]
    assert planned.plan.in_place == set(planned.all(ops.Store))


def test_a_tile_is_copied_before_an_atomic_releases_it():
    planned = Planned("""
      %v = load %from : f32[256]
      %zero = constant 0.0 : f32
      %old = atomic xchg %y, %zero : f32
      store %to, %v""")
    assert planned.copied == [True]


NORMALISE = """
  %v = load %from mask=%live : f32[256]
  %e = {formula} : f32[256]
  %total = reduce [%e] axis=0 : f32 {sum}
  %totals = broadcast %total : f32[256]
  %q = binary div %e, %totals : f32[256]
  store %to, %q {mask}
"""


def normalise(formula, mask="mask=%live"):
    return Planned(NORMALISE.format(formula=formula, mask=mask, sum=SUM))


def test_a_costly_formula_with_two_readers_is_stored_by_the_first():
    planned = normalise("math exp [%v]")
    assert planned.in_memory == {ops.Math}
    assert not planned.plan.stored


def test_a_cheap_formula_with_two_readers_is_computed_twice():
    assert normalise("binary mul %v, %v").in_memory == set()


def test_rows_stop_at_the_mask_only_if_no_reader_needs_the_padding():
    def stopping(planned):
        return {type(op) for op in planned.plan.stops}

    formula = "math exp [%v]"
    assert stopping(normalise(formula)) == {ops.Load, ops.Math, ops.Reduce, ops.Store}
    assert stopping(normalise(formula, mask="")) == {ops.Reduce}


ACCUMULATE = f"""
  %zero = constant 0.0 : f32
  %zeros = broadcast %zero : f32[256]
  %start = constant 0 : i32
  %one = constant 1 : i32
  %sums = for %start, %n, %one, [%zeros] : f32[256] body(%k: i32, %sofar: f32[256]) {{
    %v = load %from : f32[256]
    %next = binary add %sofar, %v : f32[256]
    yield %next
  }}
  %total = reduce [%sums] axis=0 : f32 {SUM}
  store %y, %total
"""


def test_a_loop_carries_a_sum_instead_of_its_tile():
    (loop,) = Planned(ACCUMULATE).all(ops.For)
    assert [value.shape for value in loop.carried] == [()]


def test_without_reordering_the_tile_is_updated_in_place():
    planned = Planned(ACCUMULATE, reorder=False)
    (loop,) = planned.all(ops.For)
    assert planned.plan.homes == {loop.body.yields[0]: loop.carried[0]}
    assert loop.carried[0].shape == (256,)
