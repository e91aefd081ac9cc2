// The module `naiad.amd._launcher`: the way from the runtime's dispatcher to HIP. Python loads the
// library and the kernels, and words the errors. Its stub file describes each member.
#include <naiad/gil.h>
#include <naiad/launcher.h>
#include <pybind11/stl.h>

#include <memory>

#include "hip_abi.h"

namespace py = pybind11;

namespace naiad::hip {
namespace {

struct Connection {
  Functions functions;
  py::object current_stream;

  Connection(const py::function& address_of, py::object current_stream)
      : current_stream(std::move(current_stream)) {
    find_function(functions.launch, address_of, "hipModuleLaunchKernel");
    find_function(functions.launch_cooperative, address_of, "hipModuleLaunchCooperativeKernel");
    find_function(functions.get_device, address_of, "hipGetDevice");
    find_function(functions.set_device, address_of, "hipSetDevice");
    find_function(functions.stream_is_capturing, address_of, "hipStreamIsCapturing");
  }
};

class Launcher {
 public:
  NaiadEntry entry{call_launcher<Launcher>, this};
  bool captured = false;

  Launcher(std::shared_ptr<Connection> connection, uintptr_t function, int device, unsigned threads,
           unsigned shared_bytes, unsigned parameter_count, std::array<unsigned, 3> grid_limits,
           bool cooperative, py::object refuse)
      : connection_(std::move(connection)),
        function_(reinterpret_cast<Handle>(function)),
        ordinal_(device),
        device_(device),
        threads_(threads),
        shared_bytes_(shared_bytes),
        cooperative_(cooperative),
        limits_{parameter_count, grid_limits, std::move(refuse)} {}
  Launcher(const Launcher&) = delete;

  void launch(const NaiadLaunch& request) {
    limits_.check(request);
    ParameterList parameters(request);
    Handle stream =
        request.has_stream ? request.stream : ask_handle(connection_->current_stream, ordinal_);
    Status status = on_device([&] { return submit(request.grid, stream, parameters.data()); });
    if (status != kSuccess) limits_.refuse(py::int_(status), request);
  }

  void launch_values(const std::vector<uint64_t>& values, std::array<uint32_t, 3> grid,
                     uintptr_t stream) {
    std::vector<NaiadArgument> arguments;
    for (uint64_t bits : values) arguments.push_back({bits, 0, UINT64_MAX});
    NaiadLaunch request{};
    request.arguments = arguments.data();
    request.argument_count = static_cast<uint32_t>(arguments.size());
    std::copy(grid.begin(), grid.end(), request.grid);
    request.has_stream = true;
    request.stream = reinterpret_cast<Handle>(stream);
    launch(request);
  }

 private:
  // A function belongs to the device that was current when it was loaded.
  template <class Body>
  Status on_device(Body body) {
    const Functions& hip = connection_->functions;
    int current;
    if (Status status = hip.get_device(&current)) return status;
    if (current == device_) return body();
    if (Status status = hip.set_device(device_)) return status;
    Status status = body(), restored = hip.set_device(current);
    return status != kSuccess ? status : restored;
  }

  Status submit(const uint32_t* grid, Handle stream, void** parameters) {
    const Functions& hip = connection_->functions;
    if (stream && !captured) {  // The null stream cannot be captured.
      int capture = kCaptureStatusNone;
      if (Status status = hip.stream_is_capturing(stream, &capture)) return status;
      captured = capture != kCaptureStatusNone;
    }
    // A launch blocks while the queue is full, and what is queued may be waiting for Python.
    const GilReleased released;
    if (cooperative_)
      return hip.launch_cooperative(function_, grid[0], grid[1], grid[2], threads_, 1, 1,
                                    shared_bytes_, stream, parameters);
    return hip.launch(function_, grid[0], grid[1], grid[2], threads_, 1, 1, shared_bytes_, stream,
                      parameters, nullptr);
  }

  std::shared_ptr<Connection> connection_;
  Handle function_;
  py::int_ ordinal_;
  int device_;
  unsigned threads_, shared_bytes_;
  bool cooperative_;
  LaunchLimits limits_;
};

}  // namespace
}  // namespace naiad::hip

PYBIND11_MODULE(_launcher, module) {
  using namespace naiad::hip;
  using namespace py::literals;
  py::class_<Connection, std::shared_ptr<Connection>>(module, "Connection")
      .def(py::init<py::function, py::object>(), "address_of"_a, "current_stream"_a)
      .def_readwrite("current_stream", &Connection::current_stream);
  py::class_<Launcher>(module, "Launcher")
      .def(py::init<std::shared_ptr<Connection>, uintptr_t, int, unsigned, unsigned, unsigned,
                    std::array<unsigned, 3>, bool, py::object>(),
           "connection"_a, py::kw_only(), "function"_a, "device"_a, "threads"_a, "shared_bytes"_a,
           "parameter_count"_a, "grid_limits"_a, "cooperative"_a, "refuse"_a)
      .def("launch", &Launcher::launch_values)
      .def_readonly("captured", &Launcher::captured)
      .def_property_readonly(
          "entry", [](Launcher& self) { return py::capsule(&self.entry, NAIAD_ENTRY_CAPSULE); });
}
