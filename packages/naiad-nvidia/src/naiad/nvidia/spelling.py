"""Names and paths that Python allows and PTX does not."""

from __future__ import annotations

import re

#: PTX's own words, and what compiled kernels declare beside themselves.
_TAKEN = frozenset({"_", "WARP_SZ", "function_name", "inlined_at", "shared_memory", "vprintf"})
_FILE_DIRECTIVE = re.compile(r'^(\s*\.file\s+\d+\s+")(.*)"$', re.MULTILINE)


def entry_name(name: str) -> str:
    """The kernel's name if PTX can take it. NVIDIA keeps those with two leading underscores."""
    plain = re.sub(r"\W", lambda found: f"_{ord(found[0]):x}", name, flags=re.ASCII)
    is_free = name not in _TAKEN and not re.match(r"__|\d", name)
    return plain if is_free else f"kernel_{plain}"


def escape_quotes_in_paths(ptx: str) -> str:
    """`ptxas` ends a string at any quotation mark, even after a backslash."""
    if '\\"' not in ptx:
        return ptx
    return _FILE_DIRECTIVE.sub(lambda line: line[1] + line[2].replace('\\"', "\\042") + '"', ptx)
