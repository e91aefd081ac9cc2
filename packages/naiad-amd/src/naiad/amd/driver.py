"""The launching half of the backend."""

from __future__ import annotations

from naiad.backends import DriverBase


class HIPDriver(DriverBase):
    takes_host_memory = False

    @classmethod
    def is_active(cls) -> bool:
        return False
