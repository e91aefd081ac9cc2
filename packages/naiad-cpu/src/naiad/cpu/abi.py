"""What compiled kernels and the native library agree on. `native/abi.h` is the other side."""

from enum import IntEnum

#: The one function of a compiled kernel. Users' names never reach the generated text.
ENTRY = "naiad_program"

WORD = 8
#: The words of one argument: its bits, then where its storage begins and ends.
ARGUMENT_WORDS = 3
#: In a table of addresses, marks a lane whose mask is false.
MASKED_LANE = -(1 << 63)


class ThreadWord(IntEnum):
    """The positions in a thread's state. The first are the addresses of the library's services."""

    LOAD_BOX = 0
    STORE_BOX = 1
    GATHER = 2
    SCATTER = 3
    FAULT = 4
    POLL = 5
    PRINT = 6
    SORT = 7
    PROGRAM = 8
    GRID = 11
    PATIENCE = 14
    STREAMED_BYTES = 15


class Fault(IntEnum):
    LOAD = 0
    WRITE = 1
    ASSERTION = 2
