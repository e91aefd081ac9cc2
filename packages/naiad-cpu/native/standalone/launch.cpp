// Launches for a C program: the entry points of libnaiad_cpu.a.
#include <cstdio>
#include <stdexcept>

#include "../kernel.h"
#include "printing.h"

namespace naiad {
namespace {

// Ends a launch whose caller has been told why.
struct Failure : std::exception {
  explicit Failure(NaiadStatus status) : status(status) {}
  NaiadStatus status;
};

void write(const NaiadCall* call, NaiadChannel channel, const char* text) {
  if (call && call->write) return call->write(call->user, channel, text);
  std::FILE* file = channel == NAIAD_PRINT ? stdout : stderr;
  std::fputs(text, file);
  std::fflush(file);
}

class CallerHost final : public Host {
 public:
  CallerHost(const NaiadKernel& kernel, const NaiadCall* call) : kernel_(kernel), call_(call) {}

  void check_interrupt() override {
    if (call_ && call_->should_stop && call_->should_stop(call_->user)) throw Failure{NAIAD_STOPPED};
  }

  void print(int64_t site, const int64_t* program, const int64_t* tiles, int64_t) override {
    const std::string text = printed_text(kernel_.sites[site], program, tiles);
    std::lock_guard lock(printing_);
    write(call_, NAIAD_PRINT, text.c_str());
  }

  void warn(const Report& report) override {
    write(call_, NAIAD_WARNING, describe(report, "warning").c_str());
  }

  void fail(const Report& report) override {
    write(call_, NAIAD_ERROR, describe(report, "error").c_str());
    throw Failure{report.fault == Fault::kAssertion ? NAIAD_ASSERTION_FAILED : NAIAD_OUT_OF_BOUNDS};
  }

  void refuse_cooperation(int64_t programs, int64_t limit) override {
    const std::string reason = "a cooperative launch needs " + std::to_string(programs) +
                               " threads, and can have at most " + std::to_string(limit);
    throw Failure{naiad_cpu_refuse(call_, NAIAD_OUT_OF_RESOURCES, kernel_.name, reason.c_str())};
  }

 private:
  std::string describe(const Report& report, const char* severity) const {
    const NaiadSite& site = kernel_.sites[report.site];
    const std::string heading = std::string(site.place) + ": " + severity + ": ";
    const std::string program = " in program " + program_text(report.program);
    if (report.fault == Fault::kAssertion) {
      const std::string message = *site.text ? std::string(": ") + site.text : "";
      return heading + "assertion failed" + program + message + '\n' + site.excerpt;
    }
    return heading + site.op + " outside the memory of `" + kernel_.argument_names[report.origin] +
           '`' + program + '\n' + site.excerpt + "  note: the access is at byte " +
           std::to_string(report.offset) + " of a buffer of " +
           std::to_string(report.storage_bytes) + " bytes\n";
  }

  const NaiadKernel& kernel_;
  const NaiadCall* call_;
  std::mutex printing_;
};

// Is made at the first launch, and remembers the warnings that were given until the process ends.
Kernel& state_of(NaiadKernel& given) {
  void* state = __atomic_load_n(&given.state, __ATOMIC_ACQUIRE);
  if (state) return *static_cast<Kernel*>(state);
  auto made = std::make_unique<Kernel>(
      Kernel{reinterpret_cast<Program>(given.program), given.arena_bytes, given.work,
             given.cooperative != 0, given.communicates != 0, given.loads_must_be_inside != 0,
             std::make_unique<std::atomic<bool>[]>(given.site_count)});
  const bool first = __atomic_compare_exchange_n(&given.state, &state, made.get(), false,
                                                 __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
  return first ? *made.release() : *static_cast<Kernel*>(state);
}

// An address at the end of one buffer may also be the start of another, which then wins.
NaiadArgument bounded(uint64_t address, const NaiadCall& call) {
  NaiadArgument found{address, 0, UINT64_MAX};
  for (size_t i = 0; i < call.buffer_count; ++i) {
    const auto begin = reinterpret_cast<uint64_t>(call.buffers[i].data);
    const uint64_t end = begin + call.buffers[i].bytes;
    if (begin <= address && address < end) return {address, begin, end};
    if (address == end) found = {address, begin, end};
  }
  return found;
}

}  // namespace
}  // namespace naiad

NaiadStatus naiad_cpu_refuse(const NaiadCall* call, NaiadStatus status, const char* name,
                             const char* reason) {
  char text[1024];  // Memory may have run out.
  std::snprintf(text, sizeof text, "%.400s: error: %.600s\n", name, reason);
  naiad::write(call, NAIAD_ERROR, text);
  return status;
}

NaiadStatus naiad_cpu_launch(NaiadKernel* kernel, const NaiadCall* call, const uint32_t grid[3],
                             const uint64_t* words) {
  using namespace naiad;
  try {
    std::vector<NaiadArgument> arguments(kernel->argument_count);
    for (int i = 0; i < kernel->argument_count; ++i) {
      const bool may_have_bounds = call && kernel->is_pointer[i] == '1';
      arguments[i] =
          may_have_bounds ? bounded(words[i], *call) : NaiadArgument{words[i], 0, UINT64_MAX};
    }
    const auto count = static_cast<uint32_t>(arguments.size());
    const NaiadLaunch launch{arguments.data(), count, {grid[0], grid[1], grid[2]}, 0, 0, {}, {}};
    CallerHost host(*kernel, call);
    Job(state_of(*kernel), launch, host).run();
    return NAIAD_SUCCESS;
  } catch (const Failure& failure) {
    return failure.status;
  } catch (const std::invalid_argument& error) {
    return naiad_cpu_refuse(call, NAIAD_INVALID_VALUE, kernel->name, error.what());
  } catch (const std::bad_alloc&) {
    return naiad_cpu_refuse(call, NAIAD_OUT_OF_RESOURCES, kernel->name, "out of memory");
  }
}
