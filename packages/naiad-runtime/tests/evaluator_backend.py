"""A backend whose binary is the IR's text and whose device is the IR's evaluator."""

from typing import NamedTuple

from naiad import ir
from naiad.backends import BaseBackend, DriverBase, GPUTarget, Plugin, backends
from naiad.backends.python import PythonEntry, as_numpy
from naiad.ir import evaluator
from naiad.runtime import driver


class Launch(NamedTuple):
    name: str
    arguments: list
    grid: tuple
    device: int
    stream: int | None


#: The name of each kernel that has been built, and each launch, in order.
builds = []
launches = []


class HostBackend(BaseBackend):
    binary_ext = "bin"
    ignored_options = frozenset({"num_warps", "num_stages", "disable_line_info"})
    version = "1"

    def hash(self):
        return self.version

    def add_stages(self, stages, options):
        def make_text(function, metadata):
            builds.append(function.name)
            metadata["alias_groups"] = [f.alias_group for f in function.facts.values()]
            metadata["divisibility"] = [f.divisibility for f in function.facts.values()]
            return ir.print_function(function, locations=True)

        stages["text"] = make_text
        stages["bin"] = lambda text, metadata: text.encode()

    def add_views(self, views):
        views["shout"] = lambda asm, metadata: asm["text"].upper()


class DeviceBackend(HostBackend):
    """Specialises as a GPU's does."""

    ignored_options = frozenset()
    divisibility = 16
    assumes_overlap = False


class HostDriver(DriverBase):
    def get_target(self, device):
        return GPUTarget("host", "plain", 1)

    def get_device_properties(self, device):
        return {"multiprocessor_count": 1, "max_shared_mem": 0}

    def load(self, binary, metadata, device):
        function = ir.parse_function(binary.decode())

        def launch(arguments, grid, device, stream):
            launches.append(Launch(metadata["name"], arguments, grid, device, stream))
            pairs = zip(function.body.arguments, arguments, strict=True)
            values = [as_numpy(value.element, *argument) for value, argument in pairs]
            evaluator.run(function, grid, values, strict_loads=metadata["enable_asan"])

        return PythonEntry(launch)


class DeviceDriver(HostDriver):
    """Passes for a GPU. The tests give it host memory under a GPU's protocols."""

    takes_host_memory = False

    def get_target(self, device):
        return GPUTarget("device", 80, 32)


def install():
    backends["host"] = Plugin(1, HostBackend, HostDriver)
    driver.set_active(HostDriver())
