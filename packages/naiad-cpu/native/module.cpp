#include "kernel.h"
#include "threads.h"

namespace py = pybind11;

namespace naiad {
namespace {

int launch(void* kernel, const NaiadLaunch* request) {
  try {
    Job(*static_cast<Kernel*>(kernel), *request).run();
    return 0;
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  }
  return -1;
}

std::unique_ptr<Kernel> make_kernel(uintptr_t address, int64_t arena_bytes, int64_t work,
                                    int64_t sites, bool cooperative, bool communicates,
                                    bool loads_must_be_inside, py::object reporter) {
  auto kernel = std::make_unique<Kernel>(Kernel{reinterpret_cast<Program>(address),
                                                arena_bytes,
                                                work,
                                                cooperative,
                                                communicates,
                                                loads_must_be_inside,
                                                std::move(reporter),
                                                std::make_unique<std::atomic<bool>[]>(sites),
                                                {}});
  kernel->entry = {launch, kernel.get()};
  return kernel;
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  module.doc() = "Runs compiled kernels on the host's threads.";
  module.def("default_thread_count", default_thread_count);
  py::class_<Kernel>(module, "Kernel")
      .def(py::init(&make_kernel), py::kw_only(), py::arg("address"), py::arg("arena_bytes"),
           py::arg("work"), py::arg("sites"), py::arg("cooperative"), py::arg("communicates"),
           py::arg("loads_must_be_inside"), py::arg("reporter"))
      .def_property_readonly(
          "entry", [](Kernel& kernel) { return py::capsule(&kernel.entry, NAIAD_ENTRY_CAPSULE); });
}

}  // namespace naiad
