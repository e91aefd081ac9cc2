"""Bounds on what one kernel may ask of the frontend, so that a mistake is refused quickly."""

#: Calls within calls, recursion included.
MAX_CALL_DEPTH = 64
#: Run-time branches and loops within one another. The code after an early exit counts as inside it.
MAX_NESTING = 100
#: Trips of an unrolled loop, times those of the unrolled loops around it.
MAX_UNROLLED_TRIPS = 16_384
#: Statements, after unrolling and inlining.
MAX_STATEMENTS = 100_000
#: Items of a tuple or a string that `+` or `*` makes.
MAX_SEQUENCE_ITEMS = 1 << 20
#: Bits in the result of a compile-time `*`, `**` or `<<`.
MAX_CONSTANT_BITS = 65_536
