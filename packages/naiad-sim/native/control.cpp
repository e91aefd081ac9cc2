// Runs a warp: divergence, reconvergence and the dispatch of instructions.
//
// Lanes that branch apart form groups. The group at the lowest address runs first and merges with
// any that it reaches, which reconverges structured code. A group that loops after polling memory,
// or for too long, lets the others run, so a lane can wait for another lane of its own warp.
#include "asynchronous.hpp"

namespace naiad::sim {
namespace {

constexpr std::int64_t kInstructionsInTurn = 20'000;

Mask true_lanes(const Word* predicate, Mask lanes, bool negated) {
  Mask found = 0;
  each_lane(lanes, [&](int lane) { found |= (predicate[lane] & 1) << lane; });
  return negated ? lanes & ~found : found;
}

// A result points into the same argument as the one source that is a pointer, if just one is.
void track_pointers(const Step& step) {
  Warp& warp = step.warp;
  const Instruction& instruction = step.instruction;
  const std::uint32_t* pointers[4];
  int count = 0;
  each_lane(step.form.pointer_sources, [&](int source) {
    Register index = instruction.sources[source];
    if (warp.holds_pointer[index]) pointers[count++] = warp.argument_lanes(index);
  });
  for (Register result : instruction.results) {
    if (count == 0 && !warp.holds_pointer[result]) continue;
    warp.holds_pointer[result] = true;
    each_lane(step.active, [&](int lane) {
      std::uint32_t argument = count > 0 ? pointers[0][lane] : 0;
      if (step.form.selects)
        argument = warp.argument_lanes(
            instruction.sources[~warp.lanes(instruction.sources[2])[lane] & 1])[lane];
      else if (count > 1 && pointers[1][lane])
        argument = argument ? 0 : pointers[1][lane];
      warp.argument_lanes(result)[lane] = argument;
    });
  }
}

}  // namespace

void Warp::place(Group group) {
  if (!group.lanes) return;
  for (Group& other : groups)
    if (other.pc == group.pc && other.state < Group::AtBarrier) {
      other.lanes |= group.lanes;
      other.state = other.state == Group::Deferred ? Group::Deferred : group.state;
      return;
    }
  groups.push_back(group);
}

bool Program::run_warp(Warp& warp) {
  bool ran = false;
  std::int64_t budget = kInstructionsInTurn;
  warp.polled = warp.stalled = false;
  for (Group& group : warp.groups)
    if (group.state == Group::Deferred) group.state = Group::Ready;
  while (true) {
    auto first = warp.groups.end();
    for (auto group = warp.groups.begin(); group != warp.groups.end(); ++group)
      if (group->state == Group::Ready && (first == warp.groups.end() || group->pc < first->pc))
        first = group;
    if (first == warp.groups.end()) break;
    auto deferred = [](const Group& group) { return group.state == Group::Deferred; };
    if (code_.lockstep && std::any_of(warp.groups.begin(), warp.groups.end(), deferred)) break;
    Group group = *first;
    warp.groups.erase(first);
    std::uint32_t stop = kMaxInstructions;
    for (const Group& other : warp.groups)
      if (other.pc > group.pc && other.state < Group::AtBarrier) stop = std::min(stop, other.pc);
    run_group(warp, group, stop, budget);
    ran = true;
  }
  return ran;
}

// Runs the group until it branches, waits, or reaches the group at `stop`.
void Program::run_group(Warp& warp, Group group, std::uint32_t stop, std::int64_t& budget) {
  const Mask lanes = group.lanes;
  for (std::uint32_t pc = group.pc;; ++pc) {
    if (pc == stop) return warp.place({lanes, pc, Group::Ready});
    const Instruction& instruction = code_.instructions[pc];
    const Step step{warp, pc, instruction, *instruction.form, guarded(warp, pc, lanes)};
    const Kind kind = step.form.kind;
    if (instruction.members && kind != Kind::WarpBarrier && !converged(step, lanes))
      return warp.groups.push_back({lanes, pc, Group::Converging});
    if (async_ && !async_->admit(step)) return warp.place({lanes, pc, Group::Deferred});
    ++device_.outcome.counts[pc].instructions;
    ++device_.ticks;
    --budget;
    if (kind < Kind::Branch || kind > Kind::WarpBarrier || !step.active) {
      execute(step, lanes);
      continue;
    }

    auto jump = [&](Mask jumping, Word target) {
      if (target >= code_.instructions.size())
        throw finding(Problem::BadOperand, step, __builtin_ctzll(jumping));
      bool yields = target <= pc && (warp.polled || budget <= 0);
      warp.place({jumping, std::uint32_t(target), yields ? Group::Deferred : Group::Ready});
    };
    warp.place({lanes & ~step.active, pc + 1, Group::Ready});
    switch (kind) {
      case Kind::Branch:
        return jump(step.active, instruction.immediate);
      case Kind::BranchTo:
        require_reliable(step, instruction.sources[0], 32);
        return each_lane(step.active, [&](int lane) {
          jump(Mask(1) << lane, std::uint32_t(warp.lanes(instruction.sources[0])[lane]));
        });
      case Kind::Exit:
        return exit_lanes(warp, step.active);
      case Kind::Trap:
        throw finding(Problem::Trap, step, __builtin_ctzll(step.active));
      case Kind::WarpBarrier:
        return warp_barrier(step);
      case Kind::BarrierArrive:
        warp.place({step.active, pc + 1, Group::Ready});
        [[fallthrough]];
      default:
        return arrive(step);
    }
  }
}

Mask Program::guarded(Warp& warp, std::uint32_t pc, Mask lanes) {
  const Instruction& instruction = code_.instructions[pc];
  if (!instruction.guard) return lanes;
  if (instruction.form->kind != Kind::Compute || instruction.members)
    require_reliable({warp, pc, instruction, *instruction.form, lanes}, instruction.guard, 1);
  return true_lanes(warp.lanes(instruction.guard), lanes, instruction.guard_negated);
}

// Whether all the living lanes that must take part have arrived.
bool Program::converged(const Step& step, Mask lanes) {
  const Word* members = step.warp.lanes(step.instruction.members);
  Mask needed = 0;
  each_lane(step.active, [&](int lane) {
    if (!(members[lane] >> lane & 1)) throw finding(Problem::Divergence, step, lane);
    needed |= members[lane];
  });
  bool whole_warp = step.form.product || !step.form.placement.empty();
  Mask absent = needed & (whole_warp ? ~step.warp.alive : 0) & ~Mask(0) >> (64 - step.warp.width);
  absent |= needed & lanes & ~step.active;
  if (absent) throw finding(Problem::Divergence, step, __builtin_ctzll(absent));
  return !(needed & step.warp.alive & ~lanes);
}

void Program::execute(const Step& step, Mask lanes) {
  Warp& warp = step.warp;
  if (step.form.kind == Kind::Compute) return compute(step, lanes);
  if (!step.active) return;
  if (is_asynchronous(step.form.kind)) return async_->execute(step);
  switch (step.form.kind) {
    case Kind::Load:
      return load(step);
    case Kind::Store:
      return store(step);
    case Kind::Atomic:
      return atomic(step);
    case Kind::LoadMatrix:
      return load_matrix(step);
    case Kind::StoreMatrix:
      return store_matrix(step);
    case Kind::CopyLocal:
      return copy_local(step);
    case Kind::CopyAsync:
      return copy_async(step);
    case Kind::WaitCopies:
      return wait_copies(step);
    case Kind::CommitCopies:
      return each_lane(step.active, [&](int lane) { ++warp.committed_groups[lane]; });
    case Kind::Fence:
      warp.clock.acquire(warp.clock.observed);
      if (step.form.release || !step.form.acquire) warp.clock.fenced = warp.clock.release();
      return;
    case Kind::Clock:
      return each_lane(step.active, [&](int lane) { set_result(step, lane, device_.ticks); });
    default:
      return call_host(step);
  }
}

void Program::compute(const Step& step, Mask lanes) {
  Warp& warp = step.warp;
  const Instruction& instruction = step.instruction;
  auto each_operand = [&](auto visit) {
    for (Register index : instruction.results) visit(index);
    for (Register index : instruction.sources) visit(index);
    visit(instruction.guard);
  };
  auto run = [&](std::vector<Word>& file, Mask active) {
    if (active) step.form.handler({instruction, step.form, file.data(), warp.width, active});
  };
  track_pointers(step);
  Doubt doubt = 0;
  if (warp.doubtful_registers)
    each_operand([&](Register index) { doubt = warp.doubts[index] ? warp.doubts[index] : doubt; });
  if (!doubt) return run(warp.values, step.active);

  each_operand([&](Register index) { warp.prepare_twin(index); });
  warp.prepare_twin(0);
  warp.prepare_twin(instruction.members);
  run(warp.twins, instruction.guard ? true_lanes(warp.twin_lanes(instruction.guard), lanes,
                                                 instruction.guard_negated)
                                    : lanes);
  run(warp.values, step.active);
  for (Register index : instruction.results) warp.settle_doubt(index, doubt);
}

void Program::exit_lanes(Warp& warp, Mask lanes) {
  warp.alive &= ~lanes;
  for (Group& group : warp.groups)
    if (group.state == Group::Converging) group.state = Group::Ready;
  release_warp_barriers(warp);
  if (!warp.alive) {
    --live_warps_;
    exited_.join(warp.clock.release());
  }
  for (Barrier& barrier : barriers_) {
    if (barrier.waiting[warp.index]) count_warp(warp, barrier);
    try_release(barrier);
  }
}

void Program::set_result(const Step& step, int lane, Word value) {
  Warp& warp = step.warp;
  for (Register index : step.instruction.results) {
    warp.lanes(index)[lane] = value;
    warp.argument_lanes(index)[lane] = 0;
    if (warp.doubts[index]) warp.twin_lanes(index)[lane] = value;
  }
}

void Program::call_host(const Step& step) {
  for (Register index : step.instruction.sources) require_reliable(step, index, 64);
  each_lane(step.active, [&](int lane) {
    std::vector<Word> arguments;
    for (Register index : step.instruction.sources)
      arguments.push_back(step.warp.lanes(index)[lane]);
    auto read_bytes = [&](Word generic, int size) {
      if (size < 1 || size > 8) throw std::invalid_argument("a read takes 1 to 8 bytes");
      Address address = resolve(Space::Generic, generic, 0);
      if (generic % size) throw finding(Problem::Misaligned, step, lane, address, size);
      check_bounds(step, lane, address, size, false);
      Transfer transfer;
      read(step, lane, address, size, transfer);
      if (std::memcmp(transfer.data[lane], transfer.twin[lane], size) != 0)
        report_use(transfer.doubt, step, lane);
      return std::string(reinterpret_cast<const char*>(transfer.data[lane]), size);
    };
    Caller caller{id_, {step.pc, step.warp.thread(lane)}, read_bytes};
    set_result(step, lane,
               device_.launch.call_host(int(step.instruction.immediate), arguments, caller));
  });
}

}  // namespace naiad::sim
