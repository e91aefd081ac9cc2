// Dispatches asynchronous instructions, and checks their use of memory against the threads' use.
#include "asynchronous.hpp"

namespace naiad::sim {
namespace {

// A loop may give up on a barrier after some tries and do something else.
constexpr int kIdleRoundsInDeadlock = 200;
constexpr std::size_t kMaxGlobalWrites = (4 << 20) / kChunkBytes;

Address in_shared(std::uint32_t at) { return {Space::Shared, at, 0}; }

}  // namespace

AsyncUnits::AsyncUnits(Program& program)
    : program_(program),
      chunks_((program.shared_.data.size() + kChunkBytes - 1) / kChunkBytes),
      groups_(program.warps_.size() / kGroupWarps),
      warps_(program.warps_.size()) {
  for (const Instruction& instruction : program.code_.instructions) {
    has_products_ |= instruction.form->kind == Kind::StartProduct;
    has_bulk_copies_ |= instruction.form->kind == Kind::BulkLoad;
    has_bulk_copies_ |= instruction.form->kind == Kind::BulkStore;
  }
  for (WarpGroup& group : groups_) group.agent = new_agent();
  for (WarpState& warp : warps_) {
    warp.waiter = new_agent();
    warp.registers.resize(has_products_ ? program.code_.registers : 0);
  }
}

bool AsyncUnits::admit(const Step& step) {
  if (!step.active) return true;
  if (has_products_ && step.form.kind != Kind::StartProduct) track_registers(step);
  bool ready = true;
  if (step.form.kind == Kind::WaitProducts)
    ready = awaited_product(step) <= group_of(step).started_by_all;
  else if (step.form.kind == Kind::SetRegisters)
    ready = resize_registers(step);
  if (!ready) {
    step.warp.stalled = true;
    warps_[step.warp.index].awaited = nullptr;
    warps_[step.warp.index].waiting = event_of(step, first_lane(step));
  }
  return ready;
}

void AsyncUnits::execute(const Step& step) {
  auto by_lane = [&](void (AsyncUnits::*run)(const Step&, int)) {
    each_lane(step.active, [&](int lane) { (this->*run)(step, lane); });
  };
  WarpState& state = warps_[step.warp.index];
  if (step.form.kind == Kind::TestBarrier) return test_barrier(step);
  idle_rounds_ = 0;
  switch (step.form.kind) {
    case Kind::ProxyFence:
      return proxy_fence(step);
    case Kind::AcquireTensorMap:
      return acquire_tensor_map(step, first_lane(step));
    case Kind::InitialiseBarrier:
      return by_lane(&AsyncUnits::initialise_barrier);
    case Kind::ArriveAtBarrier:
      return by_lane(&AsyncUnits::arrive);
    case Kind::ArriveAfterCopies:
      return by_lane(&AsyncUnits::arrive_after_copies);
    case Kind::BulkLoad:
    case Kind::BulkStore:
      return by_lane(&AsyncUnits::bulk_copy);
    case Kind::CommitBulk:
      return each_lane(step.active,
                       [&](int lane) { ++bulk_groups_[step.warp.thread(lane)].committed; });
    case Kind::WaitBulk:
      return by_lane(&AsyncUnits::wait_bulk);
    case Kind::FenceProducts:
      ++state.fences;
      return;
    case Kind::StartProduct:
      return start_product(step);
    case Kind::CommitProducts:
      return state.groups.push_back(state.started);
    case Kind::WaitProducts:
      return wait_products(step);
    default:
      return;
  }
}

void AsyncUnits::end_round(bool all_waited) {
  idle_rounds_ = all_waited ? idle_rounds_ + 1 : 0;
  if (idle_rounds_ < kIdleRoundsInDeadlock) return;
  std::vector<const WarpState*> stalled;
  for (const Warp& warp : program_.warps_)
    if (warp.stalled) stalled.push_back(&warps_[warp.index]);
  for (const WarpState* warp : stalled)
    if (warp->awaited) check_bytes(*warp->awaited, true);
  // A barrier that has only some of its arrivals is the likeliest cause.
  std::stable_partition(stalled.begin(), stalled.end(), [](const WarpState* warp) {
    return warp->awaited && warp->awaited->pending < warp->awaited->count;
  });
  const WarpState& first = *stalled.front();
  Finding result{Problem::Deadlock, program_.id_, first.waiting, {}, {}};
  for (const Warp& warp : program_.warps_)
    for (const Group& group : warp.groups) {
      Event place{group.pc, warp.thread(__builtin_ctzll(group.lanes))};
      if (warp.stalled && group.state < Group::Converging) place = warps_[warp.index].waiting;
      auto same = [&](const Event& other) { return other.pc == place.pc; };
      if (!same(result.event) && std::none_of(result.others.begin(), result.others.end(), same))
        result.others.push_back(place);
    }
  if (const Mbarrier* barrier = first.awaited) {
    result.problem = Problem::EndlessPhase;
    result.detail = "phase " + std::to_string(barrier->completed - barrier->first) + " lacks " +
                    std::to_string(barrier->pending) + " of its " + std::to_string(barrier->count) +
                    " arrivals";
  }
  throw result;
}

// Shared memory goes to another program, so no copy may still use it. Global writes may go on.
void AsyncUnits::finish() {
  auto require_done = [&](const Mark& mark) {
    if (mark.access.time > program_.exited_.of(mark.agent))
      throw Finding{Problem::UnfinishedCopy, program_.id_, event_of(mark.access), {}, {}};
  };
  for (auto& [address, barrier] : barriers_)
    if (!barrier.copies.empty()) {
      check_bytes(barrier, true);
      throw Finding{Problem::UnfinishedCopy, program_.id_, barrier.copies.front(), {}, {}};
    }
  for (auto& [thread, groups] : bulk_groups_) {
    require_done(groups.last_read);
    for (const Store& store : groups.stores) land(store);
  }
}

Mark AsyncUnits::mark(const Step& step, int lane, Agent agent, Time time) const {
  return {{time, step.pc, std::uint32_t(step.warp.thread(lane)), false}, agent};
}

Word AsyncUnits::operand(const Step& step, int source, int lane, int bits) {
  Register index = step.instruction.sources[source];
  program_.require_reliable({step.warp, step.pc, step.instruction, step.form, Mask(1) << lane},
                            index, bits);
  return step.warp.lanes(index)[lane] << (64 - bits) >> (64 - bits);
}

void AsyncUnits::refuse(Problem problem, const Step& step, int lane, std::string detail,
                        std::vector<Event> others) const {
  Finding result = program_.finding(problem, step, lane);
  result.detail = std::move(detail);
  result.others = std::move(others);
  throw result;
}

// It covers the writes that are ordered before it. `immediate` has one bit for each proxy.
void AsyncUnits::proxy_fence(const Step& step) {
  Clock& clock = step.warp.clock;
  const Times seen = clock.release();
  each_lane(step.instruction.immediate, [&](int proxy) {
    for (std::size_t warp = 0; warp < warps_.size(); ++warp)
      clock.learn(proxy * kMaxWarps + warp, seen.of_warp[warp]);
  });
}

bool AsyncUnits::fenced(const Warp& warp, const Access& write, Proxy proxy) const {
  return write.time <= warp.clock.knows(proxy * kMaxWarps + warp.clock.warp_of(write));
}

// If the warp did wait at the copy's barrier, but for a phase long over, that wait is at fault.
Finding AsyncUnits::early_read(const Step& step, int lane, const Address& address,
                               const Mark& write) const {
  Finding result =
      program_.finding(Problem::ReadBeforeBarrier, step, lane, address, 1, &write.access);
  for (auto& [at, barrier] : barriers_) {
    const Mbarrier::Wait& wait = barrier.waits[step.warp.index];
    if (barrier.agent != write.agent) continue;
    if (write.access.time > barrier.completed) check_bytes(barrier, false);
    if (!wait.stale) continue;
    result.problem = Problem::WrongPhase;
    result.use = std::exchange(result.event, wait.event);
  }
  return result;
}

void AsyncUnits::require_finished(const Step& step, int lane, std::uint32_t at,
                                  const Chunk& chunk) const {
  auto require = [&](const Mark& mark, Problem problem) {
    if (!mark.done_for(step.warp))
      throw program_.finding(problem, step, lane, in_shared(at), kChunkBytes, &mark.access);
  };
  require(chunk.write, Problem::WriteBeforeWait);
  for (const Mark& read : chunk.reads) require(read, Problem::EarlyReuse);
}

void AsyncUnits::check_read(const Step& step, int lane, const Address& address, int size,
                            Transfer& transfer) {
  auto distrust = [&](const Access& copy, auto describe) {
    for (int at = 0; at < size; ++at)
      transfer.twin[lane][at] = twin_of(transfer.data[lane][at], address.offset + at);
    Doubt& known =
        program_.known_doubts_[{Problem::ReadBeforeBarrier, step.pc, std::uint32_t(copy.pc)}];
    if (!known) {
      program_.doubts_.push_back(describe());
      known = Doubt(program_.doubts_.size() - 1);
    }
    transfer.doubt = known;
  };
  if (address.space == Space::Global) {
    if (const Footprint* copy = unfinished(step.warp, address.offset, size, false, false))
      distrust(copy->mark.access, [&] {
        return program_.finding(Problem::ReadBeforeWait, step, lane, address, size,
                                &copy->mark.access);
      });
    return;
  }
  for (int at = 0; at < size; at += kChunkBytes) {
    Chunk& chunk = chunks_[(address.offset + at) / kChunkBytes];
    chunk.read = true;
    if (!chunk.write.done_for(step.warp))
      distrust(chunk.write.access, [&] { return early_read(step, lane, address, chunk.write); });
  }
}

void AsyncUnits::check_write(const Step& step, int lane, const Address& address, int size,
                             bool changes) {
  if (address.space == Space::Global) {
    if (!has_bulk_copies_) return;
    const Footprint* copy = unfinished(step.warp, address.offset, size, true, step.form.strong);
    if (copy && (changes || copy->writes))
      throw program_.finding(copy->writes ? Problem::WriteBeforeWait : Problem::EarlyReuse, step,
                             lane, address, size, &copy->mark.access);
    if (global_writes_.size() >= kMaxGlobalWrites) global_writes_.clear();
    for (int at = 0; at < size; at += kChunkBytes)
      global_writes_[(address.offset + at) / kChunkBytes] =
          step.warp.clock.access(step.pc, lane, step.form.strong);
    return;
  }
  for (int at = 0; at < size; at += kChunkBytes) {
    Chunk& chunk = chunks_[(address.offset + at) / kChunkBytes];
    if (changes || !chunk.write.done_for(step.warp))
      require_finished(step, lane, std::uint32_t(address.offset + at), chunk);
    chunk.written = true;
    chunk.verified = 0;
  }
}

// Gives the doubt of the chunk's bytes, if any. What is not ready to be read is an error at once.
Doubt AsyncUnits::read_chunk(const Step& step, int lane, std::uint32_t at, const Mark& mark) {
  if (Word(at) + kChunkBytes > program_.shared_.data.size())
    throw program_.finding(Problem::LoadOutOfBounds, step, lane, in_shared(at), kChunkBytes);
  Chunk& chunk = chunks_[at / kChunkBytes];
  const Warp& warp = step.warp;
  if (!chunk.write.done_for(warp)) throw early_read(step, lane, in_shared(at), chunk.write);
  auto known = std::find_if(chunk.reads.begin(), chunk.reads.end(),
                            [&](const Mark& read) { return read.agent == mark.agent; });
  if (known == chunk.reads.end())
    chunk.reads.push_back(mark);
  else if (known->access.time < mark.access.time)
    *known = mark;
  if (!chunk.written || chunk.verified >> warp.index & 1) return 0;

  const Access access = warp.clock.access(step.pc, lane, false);
  Doubt doubt = 0;
  for (std::uint32_t byte = at; byte < at + kChunkBytes; ++byte) {
    const Scratch::Byte& state = program_.shared_.state[byte];
    const History& history = program_.shared_history_[byte];
    auto fault = [&](Problem problem) {
      return program_.finding(problem, step, lane, in_shared(byte), 1, &history.write);
    };
    if (state.copies_in_flight) throw fault(Problem::ReadBeforeWait);
    if (history.read_races(warp.clock, access)) throw fault(Problem::ReadAfterWrite);
    if (!fenced(warp, history.write, kSharedProxy) && !history.replicas)
      throw fault(Problem::MissingProxyFence);
    if (state.doubt && !doubt)
      doubt = state.doubt == kNeverWritten
                  ? program_.doubt(Problem::Uninitialised, step, lane, in_shared(byte))
                  : state.doubt;
  }
  if (!doubt) chunk.verified |= 1u << warp.index;
  return doubt;
}

void AsyncUnits::twin_chunk(std::uint32_t at, std::uint8_t* twin) const {
  for (std::uint32_t byte = at; byte < at + kChunkBytes; ++byte) {
    const Scratch::Byte& state = program_.shared_.state[byte];
    const std::uint8_t value = program_.shared_.data[byte];
    *twin++ = !state.doubt                   ? value
              : state.doubt == kNeverWritten ? twin_of(value, byte)
                                             : state.twin;
  }
}

void AsyncUnits::write_chunk(const Step& step, int lane, std::uint32_t at, const Mark& mark) {
  if (Word(at) + kChunkBytes > program_.shared_.data.size())
    throw program_.finding(Problem::StoreOutOfBounds, step, lane, in_shared(at), kChunkBytes);
  Chunk& chunk = chunks_[at / kChunkBytes];
  require_finished(step, lane, at, chunk);
  const Access access = step.warp.clock.access(step.pc, lane, false);
  for (std::uint32_t byte = at; (chunk.written || chunk.read) && byte < at + kChunkBytes; ++byte) {
    Scratch::Byte& state = program_.shared_.state[byte];
    History& history = program_.shared_history_[byte];
    auto fault = [&](Problem problem, const Access& other) {
      return program_.finding(problem, step, lane, in_shared(byte), 1, &other);
    };
    if (state.copies_in_flight) throw fault(Problem::WriteBeforeWait, history.write);
    if (step.warp.clock.races(history.write, access))
      throw fault(Problem::WriteAfterWrite, history.write);
    for (const Access& read : history.reads)
      if (step.warp.clock.races(read, access)) throw fault(Problem::EarlyReuse, read);
    if (!fenced(step.warp, history.write, kSharedProxy))
      throw fault(Problem::MissingProxyFence, history.write);
    state = {};
    history = {};
  }
  chunk.write = mark;
  chunk.reads.clear();
  chunk.written = chunk.read = false;
}

// A bulk copy that uses some of these bytes of global memory, and that the warp has not waited for.
const AsyncUnits::Footprint* AsyncUnits::unfinished(const Warp& warp, Word address, Word size,
                                                    bool writes, bool reduces) const {
  for (const Footprint& copy : footprints_) {
    if (address >= copy.end || address + size <= copy.begin || !(writes || copy.writes) ||
        (reduces && copy.reduces) || copy.mark.done_for(warp))
      continue;
    auto row = std::partition_point(copy.rows.begin(), copy.rows.end(), [&](const Row& row) {
      return row.address + row.size <= address;
    });
    if (row != copy.rows.end() && row->address < address + size) return &copy;
  }
  return nullptr;
}

}  // namespace naiad::sim
