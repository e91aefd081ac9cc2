"""The runtime's two locks. Take `tuning` before `compiling`; a warm launch takes neither."""

import os
import threading

#: Held while a kernel is compiled or loaded, so that racing threads do the work once.
compiling = threading.RLock()

#: Held while configurations are timed, so that two tunings do not disturb each other.
tuning = threading.RLock()


def _free_in_child() -> None:
    global tuning
    tuning = threading.RLock()
    compiling.release()


# A fork waits for the compiler, or the child would inherit LLVM's state halfway through a change.
os.register_at_fork(
    before=compiling.acquire, after_in_parent=compiling.release, after_in_child=_free_in_child
)
