"""The CPU backend."""

from naiad.backends import Plugin
from naiad.cpu.backend import CPUBackend
from naiad.cpu.driver import CPUDriver

plugin = Plugin(interface_version=1, compiler=CPUBackend, driver=CPUDriver)
