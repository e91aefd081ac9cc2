"""`python -m naiad.profiler.proton` is `naiad profile`."""

import sys

from naiad.profiler.commands.profile import profile

if __name__ == "__main__":
    sys.exit(profile(sys.argv[1:]))
