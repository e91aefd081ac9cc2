// The Python face of the engine, `naiad.sim._engine`.
#include <naiad/gil.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "launch.hpp"

namespace py = pybind11;
using namespace naiad::sim;

namespace {

using Places = std::vector<std::array<int, 3>>;

template <class Enum>
Enum named(const std::vector<std::string>& names, const std::string& name) {
  auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw std::invalid_argument("unknown name " + name);
  return Enum(found - names.begin());
}

// In the order of their enumerations.
const std::vector<std::string> kKinds = {"compute",
                                         "load",
                                         "store",
                                         "atomic",
                                         "load_matrix",
                                         "store_matrix",
                                         "copy_local",
                                         "copy_async",
                                         "commit_copies",
                                         "wait_copies",
                                         "fence",
                                         "proxy_fence",
                                         "acquire_tensor_map",
                                         "initialise_barrier",
                                         "arrive_at_barrier",
                                         "arrive_after_copies",
                                         "test_barrier",
                                         "bulk_load",
                                         "bulk_store",
                                         "commit_bulk",
                                         "wait_bulk",
                                         "fence_products",
                                         "start_product",
                                         "commit_products",
                                         "wait_products",
                                         "set_registers",
                                         "branch",
                                         "branch_to",
                                         "exit",
                                         "trap",
                                         "barrier",
                                         "barrier_arrive",
                                         "warp_barrier",
                                         "clock",
                                         "host_call"};
const std::vector<std::string> kSpaces = {"generic", "global", "shared", "local", "parameter"};
const std::vector<std::string> kRoundings = {"nearest_even", "nearest_away", "zero", "down", "up"};
const std::vector<std::string> kPresets = {
    "thread_x", "thread_y",  "thread_z",  "block_x",   "block_y",
    "block_z",  "program_x", "program_y", "program_z", "grid_x",
    "grid_y",   "grid_z",    "lane",      "warp",      "dynamic_shared_bytes"};
const std::vector<std::string> kProblems = {"read_after_write",
                                            "write_after_read",
                                            "write_after_write",
                                            "read_before_wait",
                                            "write_before_wait",
                                            "uninitialised",
                                            "misaligned",
                                            "load_out_of_bounds",
                                            "store_out_of_bounds",
                                            "read_only",
                                            "deadlock",
                                            "endless_loop",
                                            "divergence",
                                            "bad_operand",
                                            "trap",
                                            "register_in_flight",
                                            "missing_product_fence",
                                            "missing_proxy_fence",
                                            "missing_tensor_map_fence",
                                            "group_divergence",
                                            "read_before_barrier",
                                            "early_reuse",
                                            "unfinished_copy",
                                            "wrong_phase",
                                            "phase_overrun",
                                            "endless_phase",
                                            "missed_phase",
                                            "byte_count",
                                            "bad_barrier",
                                            "bad_tensor_map",
                                            "bad_copy"};

const Operation* find_operation(const std::string& name) {
  for (const Operations* table : {&integer_operations(), &float_operations(), &warp_operations(),
                                  &lane_permutations(), &library_operations()})
    if (auto found = table->find(name); found != table->end()) return &found->second;
  return nullptr;
}

Placement placement(const Places& places) {
  Placement result;
  for (auto [lane, operand, shift] : places) result.push_back({lane, operand, shift});
  return result;
}

std::shared_ptr<Form> make_form(const std::string& operation, const std::string& type,
                                const py::kwargs& options) {
  auto form = std::make_shared<Form>();
  if (const Operation* found = find_operation(operation))
    form->handler = found->handler;
  else
    form->kind = named<Kind>(kKinds, operation);
  form->selects = operation == "select";
  form->moves = operation == "move" || operation == "pack" || operation == "unpack";
  form->type = form->source_type = Type::parse(type);
  const std::map<std::string, bool*> flags = {{"flush_sources", &form->flush_sources},
                                              {"flush_result", &form->flush_result},
                                              {"saturate", &form->saturate},
                                              {"finite", &form->finite},
                                              {"relu", &form->relu},
                                              {"strong", &form->strong},
                                              {"acquire", &form->acquire},
                                              {"release", &form->release}};
  for (auto [key, value] : options) {
    auto name = key.cast<std::string>();
    if (flags.count(name))
      *flags.at(name) = value.cast<bool>();
    else if (name == "source_type")
      form->source_type = Type::parse(value.cast<std::string>());
    else if (name == "rounding")
      form->rounding = named<Rounding>(kRoundings, value.cast<std::string>());
    else if (name == "space")
      form->space = named<Space>(kSpaces, value.cast<std::string>());
    else if (name == "combine")
      form->combine = find_operation(value.cast<std::string>())->function;
    else if (name == "reduction")
      form->reduction = value.cast<std::string>();
    else if (name == "relation")
      form->relation = value.cast<int>();
    else if (name == "copy_bytes")
      form->copy_bytes = value.cast<int>();
    else if (name == "alignment")
      form->alignment = value.cast<int>();
    else if (name == "pointer_sources")
      form->pointer_sources = value.cast<unsigned>() & 0xf;
    else if (name == "placement")
      form->placement = placement(value.cast<Places>());
    else if (name == "product")
      form->product = value.cast<std::shared_ptr<MatrixProduct>>();
    else
      throw std::invalid_argument("unknown option " + name);
  }
  return form;
}

using Encoded = std::tuple<std::shared_ptr<Form>, std::vector<Register>, std::vector<Register>,
                           Register, bool, Register, std::int64_t, std::uint32_t>;

Code make_code(int warp_size, Register registers, std::uint32_t entry, std::uint32_t shared_bytes,
               std::uint32_t local_bytes, std::vector<Encoded> instructions,
               const std::vector<std::pair<Register, Word>>& constants,
               const std::map<std::string, Register>& presets) {
  Code code{warp_size, registers, entry, shared_bytes, local_bytes, {}, constants, {}, {}};
  for (auto& [form, results, sources, guard, negated, members, immediate, site] : instructions) {
    code.instructions.push_back({form.get(), std::move(results), std::move(sources), guard, negated,
                                 members, immediate, site});
    code.forms.push_back(form);
    code.asynchronous |= is_asynchronous(form->kind);
  }
  for (auto& [name, index] : presets)
    code.presets.emplace_back(index, named<Preset>(kPresets, name));
  return code;
}

py::tuple launch_code(const Code& code, Dimensions grid, Dimensions block,
                      std::uint32_t shared_bytes, const py::bytes& parameters,
                      const std::vector<std::tuple<Word, Word, bool, int>>& ranges,
                      std::uint64_t resident_programs, bool strict_loads,
                      const py::function& host) {
  Launch launch{grid, block, shared_bytes, parameters, {}, resident_programs, strict_loads, {}, {}};
  for (auto [address, size, writable, parameter] : ranges)
    launch.ranges.push_back({address, size, writable, parameter});
  launch.call_host = [&](int function, const std::vector<Word>& arguments, const Caller& caller) {
    py::gil_scoped_acquire held;
    // A finding must not unwind through Python, so a failed read ends the call and is thrown after.
    std::optional<Finding> failure;
    py::cpp_function read([&](Word address, int size) {
      try {
        return py::bytes(caller.read(address, size));
      } catch (Finding& finding) {
        failure = std::move(finding);
        throw py::buffer_error("the kernel passed a bad pointer");
      }
    });
    try {
      return host(function, arguments, caller.program, caller.event, read).cast<Word>();
    } catch (py::error_already_set&) {
      if (failure) throw *failure;
      throw;
    }
  };
  launch.check_interrupt = [] {
    naiad::with_gil([] {
      if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    });
  };
  Outcome outcome;
  {
    const naiad::GilReleased released;
    outcome = run(code, launch);
  }
  py::bytes counts(reinterpret_cast<const char*>(outcome.counts.data()),
                   outcome.counts.size() * sizeof(Counts));
  return py::make_tuple(counts, outcome.warnings, outcome.error);
}

}  // namespace

PYBIND11_MODULE(_engine, module) {
  module.attr("MAX_INSTRUCTIONS") = kMaxInstructions - 1;
  module.attr("MAX_THREADS") = kMaxThreads;
  module.def("window",
             [](const std::string& space) { return window(named<Space>(kSpaces, space)); });

  py::class_<MatrixProduct, std::shared_ptr<MatrixProduct>>(module, "MatrixProduct")
      .def(py::init([](std::array<int, 3> shape, const std::string& a_type,
                       const std::string& b_type, const Places& a, const Places& b, const Places& c,
                       const Places& d) {
        return MatrixProduct{
            shape[0],     shape[1],     shape[2],     Type::parse(a_type), Type::parse(b_type),
            placement(a), placement(b), placement(c), placement(d)};
      }));
  py::class_<Form, std::shared_ptr<Form>>(module, "Form").def(py::init(&make_form));
  py::class_<Code>(module, "Code")
      .def(py::init(&make_code))
      .def_readwrite("lockstep", &Code::lockstep)
      .def_readwrite("barriers_need_fences", &Code::barriers_need_fences)
      .def_readwrite("banks", &Code::banks)
      .def("launch", &launch_code);
  py::class_<Event>(module, "Event")
      .def_readonly("pc", &Event::pc)
      .def_readonly("thread", &Event::thread);
  py::class_<Finding>(module, "Finding")
      .def_property_readonly("problem",
                             [](const Finding& self) { return kProblems[int(self.problem)]; })
      .def_property_readonly("space", [](const Finding& self) { return kSpaces[int(self.space)]; })
      .def_readonly("program", &Finding::program)
      .def_readonly("event", &Finding::event)
      .def_readonly("others", &Finding::others)
      .def_readonly("use", &Finding::use)
      .def_readonly("address", &Finding::address)
      .def_readonly("detail", &Finding::detail)
      .def_readonly("size", &Finding::size)
      .def_readonly("range", &Finding::range);
}
