"""Another name for `tl.extra.libdevice`, which works on every backend."""

from naiad.language.extra.libdevice import __all__, __dir__, __getattr__  # noqa: F401
