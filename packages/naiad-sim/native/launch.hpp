// What a launch is given and what it gives back.
#pragma once

#include <functional>
#include <optional>

#include "code.hpp"

namespace naiad::sim {

using Dimensions = std::array<std::uint32_t, 3>;

struct Range {
  Word address, size;
  bool writable;
  int parameter = -1;  // the offset of the parameter that points into it, if that is known
};

enum class Problem : std::uint8_t {
  ReadAfterWrite,
  WriteAfterRead,
  WriteAfterWrite,
  ReadBeforeWait,
  WriteBeforeWait,
  Uninitialised,
  Misaligned,
  LoadOutOfBounds,
  StoreOutOfBounds,
  ReadOnly,
  Deadlock,
  EndlessLoop,
  Divergence,
  BadOperand,
  Trap,
  RegisterInFlight,
  MissingProductFence,
  MissingProxyFence,
  MissingTensorMapFence,
  GroupDivergence,
  ReadBeforeBarrier,
  EarlyReuse,
  UnfinishedCopy,
  WrongPhase,
  PhaseOverrun,
  EndlessPhase,
  MissedPhase,
  ByteCount,
  BadBarrier,
  BadTensorMap,
  BadCopy,
};

// An instruction as one thread ran it.
struct Event {
  std::uint32_t pc = 0;
  int thread = 0;
};

struct Finding {
  Problem problem;
  Dimensions program;
  Event event;
  std::vector<Event> others;  // the other side of a race, or where the other threads wait
  std::optional<Event> use;   // where an unreliable value first had an effect
  Space space = Space::Generic;
  Word address = 0;
  int size = 0;
  int range = -1;
  std::string detail = {};
};

struct Counts {
  std::uint64_t instructions = 0, global_sectors = 0, bank_conflicts = 0, barriers = 0;
};

// The thread that calls the host.
struct Caller {
  Dimensions program;
  Event event;
  std::function<std::string(Word address, int size)> read;
};

struct Launch {
  Dimensions grid, block;
  std::uint32_t dynamic_shared_bytes = 0;
  std::string parameters;
  std::vector<Range> ranges;
  std::uint64_t resident_programs = 1;  // the most that may be under way at once
  bool strict_loads = false;            // a load out of bounds is an error
  std::function<Word(int function, const std::vector<Word>&, const Caller&)> call_host;
  std::function<void()> check_interrupt;
};

struct Outcome {
  std::vector<Counts> counts;  // of each instruction
  std::vector<Finding> warnings;
  std::optional<Finding> error;
};

Outcome run(const Code& code, const Launch& launch);

}  // namespace naiad::sim
