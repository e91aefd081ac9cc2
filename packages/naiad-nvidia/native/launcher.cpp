// The module `naiad.nvidia._launcher`: the way from the runtime's dispatcher to the CUDA driver.
// Python loads libcuda and the kernels, and words the errors. Its stub file describes each member.
#include <naiad/gil.h>
#include <naiad/launcher.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>
#include <memory>
#include <vector>

#include "cuda_abi.h"
#include "tensor_maps.h"

namespace py = pybind11;

namespace naiad::cuda {
namespace {

constexpr size_t kInlineMaps = 8;

struct Connection {
  Functions functions;
  py::object primary_context, current_stream;

  Connection(const py::function& address_of, py::object primary_context, py::object current_stream)
      : primary_context(std::move(primary_context)), current_stream(std::move(current_stream)) {
    find_function(functions.launch_kernel, address_of, "cuLaunchKernelEx");
    find_function(functions.context_device, address_of, "cuCtxGetDevice");
    find_function(functions.push_context, address_of, "cuCtxPushCurrent");
    find_function(functions.pop_context, address_of, "cuCtxPopCurrent");
    find_function(functions.stream_is_capturing, address_of, "cuStreamIsCapturing");
    find_function(functions.encode_tensor_map, address_of, "cuTensorMapEncodeTiled");
  }
};

class Launcher {
 public:
  NaiadEntry entry{call_launcher<Launcher>, this};
  bool captured = false;

  Launcher(std::shared_ptr<Connection> connection, uintptr_t kernel, py::int_ ordinal, int device,
           unsigned threads, unsigned shared_bytes, unsigned parameter_count,
           std::array<unsigned, 3> grid_limits, bool cooperative, bool overlaps_previous,
           std::vector<Recipe> recipes, py::object allocate_scratch, py::object refuse)
      : connection_(std::move(connection)),
        kernel_(reinterpret_cast<Handle>(kernel)),
        ordinal_(std::move(ordinal)),
        device_(device),
        threads_(threads),
        shared_bytes_(shared_bytes),
        limits_{parameter_count, grid_limits, std::move(refuse)},
        recipes_(std::move(recipes)),
        allocate_scratch_(std::move(allocate_scratch)) {
    if (cooperative) attributes_.push_back({kAttributeCooperative, 1, {}});
    if (overlaps_previous)
      attributes_.push_back({kAttributeProgrammaticStreamSerialization, 1, {}});
  }
  Launcher(const Launcher&) = delete;

  void launch(const NaiadLaunch& request) {
    const uint32_t* grid = request.grid;
    limits_.check(request);
    ParameterList parameters(request, recipes_.size() + 1);
    Handle stream =
        request.has_stream ? request.stream : ask_handle(connection_->current_stream, ordinal_);
    LaunchConfig config{{grid[0], grid[1], grid[2]},
                        {threads_, 1, 1},
                        shared_bytes_,
                        stream,
                        attributes_.empty() ? nullptr : attributes_.data(),
                        static_cast<unsigned>(attributes_.size())};

    void** extras = parameters.data() + request.argument_count;
    uint64_t scratch_address;
    py::object scratch;
    if (!allocate_scratch_.is_none()) {
      scratch = allocate_scratch_(py::make_tuple(grid[0], grid[1], grid[2]), uintptr_t(stream));
      scratch_address = scratch.attr("address").cast<uint64_t>();
      extras[recipes_.size()] = &scratch_address;
    }
    TensorMap few_maps[kInlineMaps];
    std::vector<TensorMap> many_maps(recipes_.size() > kInlineMaps ? recipes_.size() : 0);
    TensorMap* maps = many_maps.empty() ? few_maps : many_maps.data();
    Status status = in_context([&] {
      for (size_t i = 0; i < recipes_.size(); ++i) {
        extras[i] = &maps[i];
        if (Status refused = recipes_[i].encode(connection_->functions, request.arguments, maps[i]))
          return refused;
      }
      return submit(config, parameters.data());
    });
    if (status != kSuccess) limits_.refuse(py::int_(status), request);
  }

 private:
  // Any context of the right device will do, since the kernel's handle belongs to none.
  template <class Body>
  Status in_context(Body body) {
    const Functions& cuda = connection_->functions;
    int current;
    if (cuda.context_device(&current) == kSuccess && current == device_) return body();
    Handle context = ask_handle(connection_->primary_context, ordinal_);
    if (Status status = cuda.push_context(context)) return status;
    Status status = body(), popped = cuda.pop_context(&context);
    return status != kSuccess ? status : popped;
  }

  Status submit(const LaunchConfig& config, void** parameters) {
    const Functions& cuda = connection_->functions;
    if (config.stream && !captured) {  // The null stream cannot be captured.
      int capture = kCaptureStatusNone;
      if (Status status = cuda.stream_is_capturing(config.stream, &capture)) return status;
      captured = capture != kCaptureStatusNone;
    }
    // A launch blocks while the queue is full, and what is queued may be waiting for Python.
    const GilReleased released;
    return cuda.launch_kernel(&config, kernel_, parameters, nullptr);
  }

  std::shared_ptr<Connection> connection_;
  Handle kernel_;
  py::int_ ordinal_;
  int device_;
  unsigned threads_, shared_bytes_;
  LaunchLimits limits_;
  std::vector<Recipe> recipes_;
  py::object allocate_scratch_;
  std::vector<LaunchAttribute> attributes_;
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
  py::class_<Recipe>(module, "Recipe")
      .def(py::init<unsigned, int, std::vector<Product>, std::vector<Product>,
                    std::vector<uint32_t>, int, Product>());
  py::class_<Launcher>(module, "Launcher")
      .def(py::init<std::shared_ptr<Connection>, uintptr_t, py::int_, int, unsigned, unsigned,
                    unsigned, std::array<unsigned, 3>, bool, bool, std::vector<Recipe>, py::object,
                    py::object>(),
           "connection"_a, py::kw_only(), "kernel"_a, "ordinal"_a, "device"_a, "threads"_a,
           "shared_bytes"_a, "parameter_count"_a, "grid_limits"_a, "cooperative"_a,
           "overlaps_previous"_a, "recipes"_a, "allocate_scratch"_a, "refuse"_a)
      .def_readonly("captured", &Launcher::captured)
      .def_property_readonly(
          "entry", [](Launcher& self) { return py::capsule(&self.entry, NAIAD_ENTRY_CAPSULE); });
}
