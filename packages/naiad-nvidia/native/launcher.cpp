// The module `naiad.nvidia._launcher`: the way from the runtime's dispatcher to the CUDA driver.
// Python loads libcuda and the kernels, and words the errors. Its stub file describes each member.
#include <naiad/launch.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>
#include <memory>
#include <vector>

#include "cuda_abi.h"

namespace py = pybind11;

namespace naiad::cuda {
namespace {

constexpr size_t kInlineParameters = 64;

template <class Pointer>
Pointer pointer_from(PyObject *new_reference) {
  if (!new_reference) throw py::error_already_set();
  void *address = PyLong_AsVoidPtr(py::reinterpret_steal<py::object>(new_reference).ptr());
  if (!address && PyErr_Occurred()) throw py::error_already_set();
  return reinterpret_cast<Pointer>(address);
}

struct Connection {
  Functions functions;
  py::object primary_context, current_stream;

  Connection(const py::function &address_of, py::object primary_context, py::object current_stream)
      : primary_context(std::move(primary_context)), current_stream(std::move(current_stream)) {
    auto find = [&](auto &function, const char *name) {
      using Pointer = std::remove_reference_t<decltype(function)>;
      function = pointer_from<Pointer>(address_of(name).release().ptr());
    };
    find(functions.launch_kernel, "cuLaunchKernelEx");
    find(functions.context_device, "cuCtxGetDevice");
    find(functions.push_context, "cuCtxPushCurrent");
    find(functions.pop_context, "cuCtxPopCurrent");
    find(functions.stream_is_capturing, "cuStreamIsCapturing");
  }
};

class Launcher {
 public:
  NaiadEntry entry{call, this};
  bool captured = false;

  Launcher(std::shared_ptr<Connection> connection, uintptr_t kernel, py::int_ ordinal, int device,
           unsigned threads, unsigned shared_bytes, unsigned parameter_count,
           std::array<unsigned, 3> grid_limits, bool cooperative, bool overlaps_previous,
           py::object refuse)
      : connection_(std::move(connection)), kernel_(reinterpret_cast<Handle>(kernel)),
        ordinal_(std::move(ordinal)), device_(device), threads_(threads),
        shared_bytes_(shared_bytes), parameter_count_(parameter_count), grid_limits_(grid_limits),
        refuse_(std::move(refuse)) {
    if (cooperative) attributes_.push_back({kAttributeCooperative, 1, {}});
    if (overlaps_previous) attributes_.push_back({kAttributeProgrammaticStreamSerialization, 1, {}});
  }
  Launcher(const Launcher &) = delete;

 private:
  static int call(void *self, const NaiadLaunch *request) {
    try {
      static_cast<Launcher *>(self)->launch(*request);
      return 0;
    } catch (py::error_already_set &error) {
      error.restore();
    } catch (const std::exception &error) {
      PyErr_SetString(PyExc_RuntimeError, error.what());
    }
    return -1;
  }

  void launch(const NaiadLaunch &request) {
    const uint32_t *grid = request.grid;
    // The driver reads as many parameters as the cubin has, whatever it is given.
    if (request.argument_count != parameter_count_)
      throw std::logic_error("a launch has another number of arguments than its kernel");
    for (int axis = 0; axis < 3; ++axis)
      if (grid[axis] > grid_limits_[axis]) refuse(py::none(), grid);

    void *inline_parameters[kInlineParameters], **parameters = inline_parameters;
    std::vector<void *> many_parameters;
    if (parameter_count_ > kInlineParameters) {
      many_parameters.resize(parameter_count_);
      parameters = many_parameters.data();
    }
    // A narrow number is in the first bytes of its word, on every host that CUDA supports.
    for (unsigned i = 0; i < parameter_count_; ++i)
      parameters[i] = const_cast<uint64_t *>(&request.arguments[i].bits);

    LaunchConfig config{{grid[0], grid[1], grid[2]},
                        {threads_, 1, 1},
                        shared_bytes_,
                        request.has_stream ? request.stream : ask(connection_->current_stream),
                        attributes_.empty() ? nullptr : attributes_.data(),
                        static_cast<unsigned>(attributes_.size())};
    Status status = in_context([&] { return submit(config, parameters); });
    if (status != kSuccess) refuse(py::int_(status), grid);
  }

  // Any context of the right device will do, since the kernel's handle belongs to none.
  template <class Body>
  Status in_context(Body body) {
    const Functions &cuda = connection_->functions;
    int current;
    if (cuda.context_device(&current) == kSuccess && current == device_) return body();
    Handle context = ask(connection_->primary_context);
    if (Status status = cuda.push_context(context)) return status;
    Status status = body(), popped = cuda.pop_context(&context);
    return status != kSuccess ? status : popped;
  }

  Status submit(const LaunchConfig &config, void **parameters) {
    const Functions &cuda = connection_->functions;
    if (config.stream && !captured) {  // The null stream cannot be captured.
      int capture = kCaptureStatusNone;
      if (Status status = cuda.stream_is_capturing(config.stream, &capture)) return status;
      captured = capture != kCaptureStatusNone;
    }
    // A launch blocks while the queue is full, and what is queued may be waiting for Python.
    PyThreadState *thread = PyEval_SaveThread();
    Status status = cuda.launch_kernel(&config, kernel_, parameters, nullptr);
    PyEval_RestoreThread(thread);
    return status;
  }

  // It takes its own reference, since the function may replace itself.
  Handle ask(py::object function) const {
    return pointer_from<Handle>(PyObject_CallOneArg(function.ptr(), ordinal_.ptr()));
  }

  [[noreturn]] void refuse(py::object status, const uint32_t *grid) const {
    py::object error = refuse_(status, py::make_tuple(grid[0], grid[1], grid[2]));
    PyErr_SetObject(py::type::handle_of(error).ptr(), error.ptr());
    throw py::error_already_set();
  }

  std::shared_ptr<Connection> connection_;
  Handle kernel_;
  py::int_ ordinal_;
  int device_;
  unsigned threads_, shared_bytes_, parameter_count_;
  std::array<unsigned, 3> grid_limits_;
  std::vector<LaunchAttribute> attributes_;
  py::object refuse_;
};

}  // namespace
}  // namespace naiad::cuda

PYBIND11_MODULE(_launcher, module) {
  using namespace naiad::cuda;
  using namespace py::literals;
  py::class_<Connection, std::shared_ptr<Connection>>(module, "Connection")
      .def(py::init<py::function, py::object, py::object>(), "address_of"_a, "primary_context"_a,
           "current_stream"_a)
      .def_readwrite("current_stream", &Connection::current_stream);
  py::class_<Launcher>(module, "Launcher")
      .def(py::init<std::shared_ptr<Connection>, uintptr_t, py::int_, int, unsigned, unsigned,
                    unsigned, std::array<unsigned, 3>, bool, bool, py::object>(),
           "connection"_a, py::kw_only(), "kernel"_a, "ordinal"_a, "device"_a, "threads"_a,
           "shared_bytes"_a, "parameter_count"_a, "grid_limits"_a, "cooperative"_a,
           "overlaps_previous"_a, "refuse"_a)
      .def_readonly("captured", &Launcher::captured)
      .def_property_readonly(
          "entry", [](Launcher &self) { return py::capsule(&self.entry, NAIAD_ENTRY_CAPSULE); });
}
