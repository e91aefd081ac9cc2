// Runs the programs of a launch, and knows the bounds of global memory.
//
// Programs run one after another, in order. When those under way keep polling memory, the next one
// starts beside them. The schedule is deterministic, so a repeated state is an endless loop.
#include <cfenv>
#include <cinttypes>
#include <cstdio>

#include "machine.hpp"

namespace naiad::sim {
namespace {

constexpr std::uint64_t kPollsBeforeNextProgram = 16;
constexpr std::uint64_t kQuietRoundsBeforeSnapshot = 256;
constexpr std::uint64_t kTicksBetweenInterruptChecks = 200'000;

using Programs = std::vector<std::unique_ptr<Program>>;

bool contains(const Range& range, Word address) { return address - range.address < range.size; }

// Brent's cycle detection over the rounds in which global memory does not change.
class CycleDetector {
 public:
  void reset() { quiet_rounds_ = 0; }

  bool repeats(const Programs& programs) {
    if (++quiet_rounds_ < kQuietRoundsBeforeSnapshot) return false;
    if ((quiet_rounds_ & (quiet_rounds_ - 1)) == 0) {
      snapshot_.clear();
      for (const auto& program : programs)
        program->visit_state([&](const void* data, std::size_t size) {
          snapshot_.append(static_cast<const char*>(data), size);
        });
      return false;
    }
    std::size_t at = 0;
    bool same = true;
    for (const auto& program : programs)
      program->visit_state([&](const void* data, std::size_t size) {
        same = same && at + size <= snapshot_.size() &&
               (size == 0 || std::memcmp(snapshot_.data() + at, data, size) == 0);
        at += size;
      });
    return same && at == snapshot_.size();
  }

 private:
  std::uint64_t quiet_rounds_ = 0;
  std::string snapshot_;
};

// The caller may have changed the rounding mode or asked to flush subnormals.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

void run_programs(Device& device) {
  const Launch& launch = device.launch;
  const Dimensions& grid = launch.grid;
  const std::uint64_t total = std::uint64_t(grid[0]) * grid[1] * grid[2];
  std::uint64_t started = 0, next_interrupt_check = 0;
  Programs running, spare;
  CycleDetector cycles;
  bool cycling = false;
  while (started < total || !running.empty()) {
    bool waiting = cycling || device.polls >= kPollsBeforeNextProgram * running.size();
    if (waiting && started < total && running.size() < launch.resident_programs) {
      if (spare.empty()) spare.push_back(std::make_unique<Program>(device));
      running.push_back(std::move(spare.back()));
      spare.pop_back();
      running.back()->start({std::uint32_t(started % grid[0]),
                             std::uint32_t(started / grid[0] % grid[1]),
                             std::uint32_t(started / grid[0] / grid[1])});
      ++started;
      device.polls = 0;
      cycles.reset();
    } else if (cycling) {
      throw running.front()->stuck(Problem::EndlessLoop);
    }

    std::uint64_t changes = device.changes;
    for (std::size_t index = 0; index < running.size();) {
      running[index]->run_round();
      if (!running[index]->finished()) {
        ++index;
        continue;
      }
      spare.push_back(std::move(running[index]));
      running.erase(running.begin() + index);
      device.polls = 0;
      cycles.reset();
    }
    if (device.changes != changes) cycles.reset();
    cycling = cycles.repeats(running);
    if (device.ticks >= next_interrupt_check) {
      launch.check_interrupt();
      next_interrupt_check = device.ticks + kTicksBetweenInterruptChecks;
    }
  }
}

}  // namespace

Device::Device(const Code& code, const Launch& launch) : code(code), launch(launch) {
  outcome.counts.resize(code.instructions.size());
}

std::uint32_t Device::argument_at(int parameter, Word address) const {
  std::uint32_t inside = 0, just_past = 0;
  for (std::uint32_t index = 0; index < launch.ranges.size(); ++index) {
    const Range& range = launch.ranges[index];
    if (range.parameter == parameter) return index + 1;
    if (range.parameter >= 0) continue;
    if (!inside && contains(range, address)) inside = index + 1;
    if (address != 0 && address == range.address + range.size) just_past = index + 1;
  }
  return inside ? inside : just_past;
}

Range Device::bounds(Word address, std::uint32_t& argument) {
  if (argument != 0) return launch.ranges[argument - 1];
  for (const Range& range : launch.ranges) {
    ++argument;
    if (contains(range, address)) return range;
  }
  argument = 0;
  return host_mapping(address);
}

// A pointer of unknown origin may reach all that the process can, but must not crash it.
Range Device::host_mapping(Word address) {
  for (bool fresh : {false, true}) {
    if (fresh) {
      std::FILE* maps = std::fopen("/proc/self/maps", "r");
      if (!maps) return {4096, (Word(1) << kWindowShift) - 4096, true};
      mappings_.clear();
      Word begin, end;
      char access[5];
      while (std::fscanf(maps, "%" SCNx64 "-%" SCNx64 " %4s%*[^\n]", &begin, &end, access) == 3)
        if (access[0] == 'r') mappings_.push_back({begin, end - begin, access[1] == 'w'});
      std::fclose(maps);
    }
    for (const Range& mapping : mappings_)
      if (contains(mapping, address)) return mapping;
  }
  return {0, 0, false};
}

void Device::warn(Finding finding) {
  if (warned_.emplace(finding.problem, code.instructions[finding.event.pc].site).second)
    outcome.warnings.push_back(std::move(finding));
}

Outcome run(const Code& code, const Launch& launch) {
  DefaultFloatEnvironment environment;
  Device device(code, launch);
  try {
    run_programs(device);
  } catch (Finding& finding) {
    device.outcome.error = std::move(finding);
  }
  return std::move(device.outcome);
}

}  // namespace naiad::sim
