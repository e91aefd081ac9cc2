// Launches for Python. No other file of the library knows of it.
#include <naiad/gil.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <stdexcept>

#include "kernel.h"
#include "threads.h"

namespace py = pybind11;

namespace naiad {
namespace {

struct LoadedKernel {
  Kernel kernel;
  py::object reporter;  // Has the methods of `naiad.cpu.reports.Reporter`.
  NaiadEntry entry;
};

class PythonHost final : public Host {
 public:
  explicit PythonHost(py::handle reporter) : reporter_(reporter) {}

  void unlock() override { unlocked_.emplace(); }
  void relock() override { unlocked_.reset(); }

  void check_interrupt() override {
    with_gil([] {
      if (PyErr_CheckSignals()) throw py::error_already_set();
    });
  }

  void print(int64_t site, const int64_t* program, const int64_t* tiles, int64_t count) override {
    const std::vector<int64_t> addresses(tiles, tiles + count);
    with_gil([&] { reporter_.attr("print")(site, program_id(program), addresses); });
  }

  void warn(const Report& report) override { deliver(report, "warn"); }
  void fail(const Report& report) override { deliver(report, "fail"); }

  void refuse_cooperation(int64_t programs, int64_t limit) override {
    reporter_.attr("refuse_cooperation")(programs, limit);
  }

 private:
  static py::tuple program_id(const int64_t* program) {
    return py::make_tuple(program[0], program[1], program[2]);
  }

  void deliver(const Report& report, const char* method) const {
    reporter_.attr(method)(report.site, program_id(report.program), report.origin, report.offset,
                           report.storage_bytes);
  }

  py::handle reporter_;
  std::optional<GilReleased> unlocked_;
};

int launch(void* self, const NaiadLaunch* request) {
  LoadedKernel& loaded = *static_cast<LoadedKernel*>(self);
  try {
    PythonHost host(loaded.reporter);
    Job(loaded.kernel, *request, host).run();
    return 0;
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const std::invalid_argument& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  }
  return -1;
}

std::unique_ptr<LoadedKernel> make_kernel(uintptr_t address, int64_t arena_bytes, int64_t work,
                                          int64_t sites, bool cooperative, bool communicates,
                                          bool loads_must_be_inside, py::object reporter) {
  auto loaded = std::make_unique<LoadedKernel>(
      LoadedKernel{{reinterpret_cast<Program>(address), arena_bytes, work, cooperative, communicates,
                    loads_must_be_inside, std::make_unique<std::atomic<bool>[]>(sites)},
                   std::move(reporter),
                   {}});
  loaded->entry = {launch, loaded.get()};
  return loaded;
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  module.doc() = "Runs compiled kernels on the host's threads.";
  module.def("default_thread_count", default_thread_count);
  py::class_<LoadedKernel>(module, "Kernel")
      .def(py::init(&make_kernel), py::kw_only(), py::arg("address"), py::arg("arena_bytes"),
           py::arg("work"), py::arg("sites"), py::arg("cooperative"), py::arg("communicates"),
           py::arg("loads_must_be_inside"), py::arg("reporter"))
      .def_property_readonly("entry", [](LoadedKernel& loaded) {
        return py::capsule(&loaded.entry, NAIAD_ENTRY_CAPSULE);
      });
}

}  // namespace naiad
