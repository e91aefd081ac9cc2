"""Mathematical libraries, and functions of particular vendors."""

from naiad.language.extra import cuda, hip, libdevice

__all__ = ["cuda", "hip", "libdevice"]
