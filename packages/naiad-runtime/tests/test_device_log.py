import struct

import numpy as np
import pytest

from naiad.backends import device_log
from naiad.backends.device_log import CLAIMED, FAILURE, PROGRAM, RECORDS, DeviceLog
from naiad.errors import DeviceAssertionError
from naiad.ir import Location

PLACE = Location("inner.py", 7, 4, 9, "inner", Location("outer.py", 3))
MESSAGES = [
    device_log.print_message("%3u 100%% %lld 0x%04llx %f\n"),
    device_log.assertion_message("too big", PLACE),
]
RECORD = [0, 7, 2**64 - 5, 255, *struct.unpack("Q", struct.pack("d", 1.5))]
LINE = "  7 100% -5 0x00ff 1.500000\n"


def test_lines_are_printed_once(capsys):
    words = np.ones(RECORDS + 10, np.uint64)
    log = DeviceLog(MESSAGES, words)
    words[CLAIMED], words[RECORDS:] = 10, RECORD * 2
    log.drain()
    log.drain()
    assert capsys.readouterr().out == LINE * 2


def test_a_full_log_keeps_whole_lines_and_the_failure(capsys):
    words = np.ones(RECORDS + 7, np.uint64)
    log = DeviceLog(MESSAGES, words)
    log.drain()  # What the memory held before is no failure.
    words[CLAIMED], words[RECORDS:] = 70, (RECORD * 2)[:7]
    words[FAILURE], words[PROGRAM : PROGRAM + 3] = 2, (4, 5, 6)
    failure = pytest.raises(DeviceAssertionError, match=r"program \(4, 5, 6\): too big")
    with pytest.warns(RuntimeWarning, match="first 10%"), failure as caught:
        log.drain()
    assert caught.value.location == PLACE
    assert capsys.readouterr().out == LINE
    log.drain()  # The failure is raised once.
    assert capsys.readouterr().out == ""
