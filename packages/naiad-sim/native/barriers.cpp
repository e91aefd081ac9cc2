// Barriers of a program and of a warp, and the order that atomics establish.
#include "machine.hpp"

namespace naiad::sim {

void Program::arrive(const Step& step) {
  Warp& warp = step.warp;
  const std::vector<Register>& sources = step.instruction.sources;
  require_reliable(step, sources[0], 32);
  require_reliable(step, sources[1], 32);
  require_reliable(step, sources[2], 1);
  int first = __builtin_ctzll(step.active);
  auto number = std::uint32_t(warp.lanes(sources[0])[first]);
  auto threads = std::uint32_t(warp.lanes(sources[1])[first]);
  if (number >= kBarriers || threads % warp.width != 0)
    throw finding(Problem::BadOperand, step, first);
  Barrier& barrier = barriers_[number];
  if (barrier.warps && barrier.expected != threads / warp.width)
    throw finding(Problem::BadOperand, step, first);
  barrier.expected = threads / warp.width;
  barrier.pc = step.pc;
  each_lane(step.active, [&](int lane) { barrier.votes += warp.lanes(sources[2])[lane] & 1; });
  if (step.form.kind == Kind::Barrier) {
    warp.groups.push_back({step.active, step.pc, Group::AtBarrier});
    barrier.waiting[warp.index] |= step.active;
    count_warp(warp, barrier);
  } else {
    ++barrier.warps;
    barrier.times.join(warp.clock.release());
  }
  try_release(barrier);
}

// A warp has arrived once all its living lanes have.
void Program::count_warp(Warp& warp, Barrier& barrier) {
  if (barrier.waiting[warp.index] != warp.alive) return;
  ++barrier.warps;
  barrier.times.join(code_.barriers_need_fences ? warp.clock.fenced : warp.clock.release());
}

void Program::try_release(Barrier& barrier) {
  std::uint32_t expected = barrier.expected ? barrier.expected : live_warps_;
  if (barrier.warps == 0 || barrier.warps < expected) return;
  if (!barrier.expected) barrier.times.join(exited_);
  ++device_.outcome.counts[barrier.pc].barriers;
  int released = 0;
  Barrier next;
  for (Warp& warp : warps_) {
    Mask waiting = barrier.waiting[warp.index];
    if (!waiting || waiting != warp.alive) {
      next.waiting[warp.index] = waiting;
      continue;
    }
    ++released;
    warp.clock.acquire(barrier.times);
    std::vector<Group> groups = std::move(warp.groups);
    warp.groups.clear();
    for (const Group& group : groups) {
      const Instruction& instruction = code_.instructions[group.pc];
      Step step{warp, group.pc, instruction, *instruction.form, group.lanes};
      each_lane(group.lanes, [&](int lane) { set_result(step, lane, barrier.votes); });
      warp.place({group.lanes, group.pc + 1, Group::Deferred});
    }
  }
  all_released_ = released == live_warps_;
  if (released == int(warps_.size())) forget_global_history();  // all of it is now ordered
  barrier = next;
}

// The members may wait at different warp barriers.
void Program::warp_barrier(const Step& step) {
  Warp& warp = step.warp;
  require_reliable(step, step.instruction.members, warp.width);
  warp.groups.push_back({step.active, step.pc, Group::AtWarpBarrier});
  each_lane(step.active, [&](int lane) {
    if (!(warp.lanes(step.instruction.members)[lane] >> lane & 1))
      throw finding(Problem::Divergence, step, lane);
  });
  release_warp_barriers(warp);
}

void Program::release_warp_barriers(Warp& warp) {
  std::array<Mask, kMaxLanes> members;
  Mask waiting = 0, released = 0;
  for (const Group& group : warp.groups) {
    if (group.state != Group::AtWarpBarrier) continue;
    waiting |= group.lanes;
    const Word* named = warp.lanes(code_.instructions[group.pc].members);
    each_lane(group.lanes, [&](int lane) { members[lane] = named[lane] & warp.alive; });
  }
  each_lane(waiting, [&](int lane) {
    if (released >> lane & 1 || members[lane] & ~waiting) return;
    released |= members[lane];
    if (members[lane] == warp.alive)
      warp.clock.acquire(warp.clock.release());
    else
      warp.clock.synchronise_some(members[lane]);
  });
  if (!released) return;
  std::vector<Group> groups = std::move(warp.groups);
  warp.groups.clear();
  for (const Group& group : groups)
    if (group.lanes & ~released)
      warp.groups.push_back({group.lanes & ~released, group.pc, group.state});
  for (const Group& group : groups)
    warp.place({group.lanes & released, group.pc + 1, Group::Ready});
}

void Program::order_strong_access(const Step& step, const Address& address, bool reads,
                                  bool writes) {
  Clock& clock = step.warp.clock;
  Word key = address.offset + window(address.space);
  if (reads) {
    auto found = released_at_.find(key);
    if (found != released_at_.end()) {
      clock.observed.join(found->second);
      if (step.form.acquire) clock.acquire(found->second);
    }
  }
  if (writes && step.form.release)
    released_at_[key].join(clock.release());
  else if (writes && clock.fenced.of_warp[step.warp.index])
    released_at_[key].join(clock.fenced);
}

}  // namespace naiad::sim
