// The module `naiad.profiler._native`. Its stub file describes each member.
#include <naiad/gil.h>
#include <naiad/launcher.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>

#include "collector.h"
#include "sampler.h"

namespace py = pybind11;

namespace naiad::profiler {
namespace {

// Ranges and kernels of other libraries may have any bytes for a name.
py::str text(const std::string& bytes) {
  return py::reinterpret_steal<py::str>(
      PyUnicode_DecodeUTF8(bytes.data(), bytes.size(), "replace"));
}

py::tuple texts(const std::vector<std::string>& names) {
  py::tuple tuple(names.size());
  for (size_t i = 0; i < names.size(); ++i) tuple[i] = text(names[i]);
  return tuple;
}

template <class T>
py::bytes bytes_of(const std::vector<T>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

py::tuple describe(const Site& site) {
  const Context& context = *site.context;
  return py::make_tuple(context.epoch, texts(context.scopes), texts(context.frames),
                        text(context.state), site.is_scope, text(site.label.name), site.label.note,
                        site.kernel, site.device);
}

// Python's `harvest` and its kernels by number. They are never freed.
py::handle on_full, kernels;

void make_room() {
  if (recorder().is_full() && on_full) on_full();
}

// Takes the place of a kernel's entry.
struct Probe {
  NaiadEntry entry;
  const NaiadEntry* inner;
  int64_t number;
  py::object kernel, wrapper;
  int32_t device;
  bool is_timed;
  std::vector<uint32_t> numbers, pointers;
  uintptr_t code;
  uint32_t code_bytes;
  int64_t announced_in = kIdle;

  void launch(const NaiadLaunch& request) {
    make_room();
    if (!wrapper) {
      run(request);
      return;
    }
    const auto with_more = [&](const std::vector<std::array<uint64_t, 3>>& more) -> py::object {
      std::vector<NaiadArgument> all(request.arguments, request.arguments + request.argument_count);
      for (const auto& [bits, begin, end] : more) all.push_back({bits, begin, end});
      NaiadLaunch longer = request;
      longer.arguments = all.data();
      longer.argument_count = all.size();
      const std::shared_ptr<Site> site = run(longer);
      return site ? py::object(describe(*site)) : py::none();
    };
    const uint32_t* grid = request.grid;
    wrapper(py::make_tuple(grid[0], grid[1], grid[2]), py::cpp_function(with_more));
  }

  std::shared_ptr<Site> run(NaiadLaunch request) {
    Thread& thread = this_thread();
    Ticket ticket{recorder().site(thread.next_launch, number, device), {}};
    thread.next_launch.name.clear();
    thread.next_launch.note.clear();
    if (!ticket.site) {
      if (inner->launch(inner->self, &request)) throw py::error_already_set();
      return nullptr;
    }
    if (announced_in != ticket.site->context->epoch) {
      announced_in = ticket.site->context->epoch;
      kernels[py::int_(number)] = kernel;
    }
    read_shape(request, ticket.shape);
    std::optional<Samples> samples;
    if (code_bytes && is_sampling()) request.watcher = &samples.emplace(code, code_bytes);

    thread.launching = device == kHost ? nullptr : &ticket;
    const int64_t start = is_timed ? now() : kUntimed;
    const int status = inner->launch(inner->self, &request);
    const int64_t end = is_timed ? now() : kUntimed;
    const bool was_taken = !std::exchange(thread.launching, nullptr) && device != kHost;

    if (!was_taken && (is_timed || !status)) recorder().add_launch(ticket, start, end, thread.id);
    if (samples) samples->deliver(ticket.site);
    if (status) throw py::error_already_set();
    return std::move(ticket.site);
  }

  void read_shape(const NaiadLaunch& request, Shape& shape) const {
    shape.reserve(3 + numbers.size() + pointers.size());
    shape.assign(request.grid, request.grid + 3);
    for (uint32_t i : numbers) shape.push_back(request.arguments[i].bits);
    for (uint32_t i : pointers)
      shape.push_back(request.arguments[i].end - request.arguments[i].begin);
  }
};

std::unique_ptr<Probe> make_probe(py::handle capsule, int64_t number, py::object kernel,
                                  py::object wrapper, int32_t device, bool is_timed,
                                  std::vector<uint32_t> numbers, std::vector<uint32_t> pointers,
                                  uintptr_t code, uint32_t code_bytes) {
  auto* inner = static_cast<NaiadEntry*>(PyCapsule_GetPointer(capsule.ptr(), NAIAD_ENTRY_CAPSULE));
  if (!inner) throw py::error_already_set();
  std::unique_ptr<Probe> probe(new Probe{{},
                                         inner,
                                         number,
                                         std::move(kernel),
                                         wrapper.is_none() ? py::object() : wrapper,
                                         device,
                                         is_timed,
                                         std::move(numbers),
                                         std::move(pointers),
                                         code,
                                         code_bytes});
  probe->entry = {call_launcher<Probe>, probe.get()};
  return probe;
}

py::tuple harvest() {
  const Harvest harvest = recorder().harvest();
  py::list sites;
  for (const auto& [site, totals] : harvest.sites) {
    sites.append(py::make_tuple(describe(*site), totals.first, totals.row_of_shape.size(),
                                bytes_of(totals.rows), totals.samples));
  }
  return py::make_tuple(sites, bytes_of(harvest.events));
}

uint64_t cycle_counter() {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  uint64_t count;
  asm volatile("mrs %0, cntvct_el0" : "=r"(count));
  return count;
#else
  return now();
#endif
}

Symbols symbols_of(const py::function& address_of) {
  return [&address_of](const char* name) { return address_of(name).cast<uintptr_t>(); };
}

void add_scopes(py::module_& module) {
  module.def("push", [](std::string name, std::string note) {
    make_room();
    recorder().push(std::move(name), std::move(note), false);
  });
  module.def("pop", [](const std::string& note) { return recorder().pop(note, false); });
  module.def("open_scopes", [] {
    std::unique_lock lock(recorder().mutex);
    const std::vector<Thread::Open> copy = this_thread().scopes;
    lock.unlock();
    py::list scopes;
    for (const auto& open : copy) scopes.append(py::make_tuple(text(open.name), open.is_range));
    return scopes;
  });
  module.def("swap_state", [](std::string state) {
    return std::exchange(this_thread().state, std::move(state));
  });
  module.def("label_launch", [](std::string name, std::string note) {
    this_thread().next_launch = {std::move(name), std::move(note)};
  });
}

void add_collectors(py::module_& module) {
  // A vendor's thread may need the GIL before it can finish what these wait for.
  const auto unlocked = [](void (Collector::*method)()) {
    return [method](Collector& collector) {
      const GilReleased released;
      (collector.*method)();
    };
  };
  py::class_<Collector, std::unique_ptr<Collector, py::nodelete>>(module, "Collector")
      .def("start",
           [](Collector& collector, const py::function& address_of, size_t buffer_bytes,
              bool records_ranges, bool traces_in_hardware, int sampling_period) {
             collector.start(symbols_of(address_of),
                             {buffer_bytes, records_ranges, traces_in_hardware, sampling_period});
           })
      .def("flush", unlocked(&Collector::flush))
      .def("stop", unlocked(&Collector::stop))
      .def("take_losses", &Collector::take_losses)
      .def("take_devices", [](Collector& collector) { return collector.devices.exchange(0); });
  module.attr("cupti") = py::cast(&cupti(), py::return_value_policy::reference);
  module.attr("roctracer") = py::cast(&roctracer(), py::return_value_policy::reference);
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  using namespace py::literals;
  module.def("connect", [](py::function harvest, py::dict used_kernels) {
    on_full = harvest.release();
    kernels = used_kernels.release();
  });
  module.def("begin_epoch", [](int64_t epoch, bool reads_frames, int64_t events) {
    recorder().begin_epoch(epoch, reads_frames, events);
  });
  module.def("lead", [] { recorder().lead(); });
  module.def("harvest", harvest);
  module.def("set_sampling_interval", set_sampling_interval);
  module.def("cycle_counter", cycle_counter);
  add_scopes(module);
  add_collectors(module);
  py::class_<Probe>(module, "Probe")
      .def(py::init(&make_probe), "entry"_a, py::kw_only(), "number"_a, "kernel"_a, "wrapper"_a,
           "device"_a, "is_timed"_a, "numbers"_a, "pointers"_a, "code"_a, "code_bytes"_a)
      .def_property_readonly(
          "entry", [](Probe& probe) { return py::capsule(&probe.entry, NAIAD_ENTRY_CAPSULE); });
}

}  // namespace naiad::profiler
