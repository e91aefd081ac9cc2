// Barriers in shared memory, which count the arrivals and the copied bytes of each phase.
//
// A phase ends as late as it can: when a thread tests it and nothing is missing. Until then every
// copy that names the barrier counts towards it, so a byte count that is too low is seen too.
#include "asynchronous.hpp"

namespace naiad::sim {
namespace {

constexpr int kBarrierBytes = 8;
constexpr Word kMaxCount = (1 << 20) - 1;
// What a live barrier holds. Whatever overwrites that ends the barrier.
constexpr Word kLive = 0x7ff7'7ff7'6d62'7ff7;

}  // namespace

Address AsyncUnits::barrier_address(const Step& step, int source, int lane) {
  Word given = operand(step, source, lane, step.form.space == Space::Generic ? 64 : 32);
  Address address = resolve(step.form.space, given, 0);
  if (address.space != Space::Shared)
    refuse(Problem::BadBarrier, step, lane, "it is not in shared memory");
  if (address.offset % kBarrierBytes)
    throw program_.finding(Problem::Misaligned, step, lane, address, kBarrierBytes);
  return address;
}

// Each use reads the barrier, so that it must follow its initialisation and precede its end.
AsyncUnits::Mbarrier& AsyncUnits::barrier_at(const Step& step, int source, int lane) {
  const Address address = barrier_address(step, source, lane);
  Transfer transfer;
  program_.read(step, lane, address, kBarrierBytes, transfer);
  auto found = barriers_.find(std::uint32_t(address.offset));
  if (found == barriers_.end() || !found->second.live)
    refuse(Problem::BadBarrier, step, lane, "it is not initialised");
  if (transfer.doubt || std::memcmp(transfer.data[lane], &kLive, kBarrierBytes) != 0)
    refuse(Problem::BadBarrier, step, lane, "it has been overwritten");
  return found->second;
}

// Without a count, it invalidates the barrier.
void AsyncUnits::initialise_barrier(const Step& step, int lane) {
  const bool starts = step.instruction.sources.size() > 1;
  if (!starts) barrier_at(step, 0, lane);
  const Address address = barrier_address(step, 0, lane);
  const Word count = starts ? operand(step, 1, lane, 32) : 0;
  if (starts && (count == 0 || count > kMaxCount))
    refuse(Problem::BadBarrier, step, lane,
           "it cannot count " + std::to_string(count) + " arrivals");
  program_.check_bounds(step, lane, address, kBarrierBytes, true);
  Mbarrier& barrier = barriers_[std::uint32_t(address.offset)];
  if (!barrier.copies.empty()) {
    check_bytes(barrier, true);
    refuse(Problem::BadBarrier, step, lane, "a copy has yet to signal it", {barrier.copies[0]});
  }
  // The first write counts as a change even where the barrier is live already.
  for (Word contents : {Word(0), starts ? kLive : 0}) {
    Transfer transfer;
    std::memcpy(transfer.data[lane], &contents, kBarrierBytes);
    std::memcpy(transfer.twin[lane], &contents, kBarrierBytes);
    program_.write(step, lane, address, kBarrierBytes, transfer);
  }
  Mbarrier fresh;
  fresh.agent = barrier.agent ? barrier.agent : new_agent();
  fresh.live = starts;
  fresh.completed = fresh.first = barrier.completed;
  fresh.count = fresh.pending = std::int64_t(count);
  barrier = std::move(fresh);
}

// Whatever counts towards a phase must be ordered after the end of the one before.
void AsyncUnits::enter_phase(const Step& step, int lane, Mbarrier& barrier) {
  for (const WarpState& warp : warps_)
    barrier.signalled.raise(warp.waiter, step.warp.clock.knows(warp.waiter));
  if (barrier.completed > barrier.first && step.warp.clock.knows(barrier.agent) < barrier.completed)
    refuse(Problem::PhaseOverrun, step, lane, "", {barrier.last_arrival});
}

// With all arrivals in, too many bytes are wrong at once, and too few once nothing more can come.
void AsyncUnits::check_bytes(const Mbarrier& barrier, bool stuck) const {
  if (barrier.pending > 0 || barrier.copied_bytes == barrier.expected_bytes) return;
  if (barrier.copied_bytes < barrier.expected_bytes && !stuck) return;
  Finding result{Problem::ByteCount,
                 program_.id_,
                 barrier.expected_bytes ? barrier.expectation : barrier.last_arrival,
                 barrier.copies,
                 {}};
  result.detail = "expects " + std::to_string(barrier.expected_bytes) +
                  " bytes, but its copies bring " + std::to_string(barrier.copied_bytes);
  throw result;
}

Mark AsyncUnits::count_copy(const Step& step, int lane, Mbarrier& barrier, std::uint32_t bytes) {
  enter_phase(step, lane, barrier);
  barrier.copied_bytes += bytes;
  barrier.copies.push_back(event_of(step, lane));
  check_bytes(barrier, false);
  return mark(step, lane, barrier.agent, barrier.completed + 1);
}

// Sources: the barrier, the arrivals, the bytes to expect, and the arrivals to drop from later
// phases.
void AsyncUnits::arrive(const Step& step, int lane) {
  Mbarrier& barrier = barrier_at(step, 0, lane);
  const auto arrivals = std::int64_t(operand(step, 1, lane, 32));
  const Word bytes = operand(step, 2, lane, 32);
  enter_phase(step, lane, barrier);
  if (barrier.pending == 0) refuse(Problem::PhaseOverrun, step, lane, "", {barrier.last_arrival});
  if (arrivals > barrier.pending)
    refuse(Problem::BadBarrier, step, lane,
           "it lacks only " + std::to_string(barrier.pending) + " arrivals");
  barrier.expected_bytes += std::int64_t(bytes);
  if (Word(barrier.expected_bytes) > kMaxCount)
    refuse(Problem::BadBarrier, step, lane,
           "it cannot count " + std::to_string(barrier.expected_bytes) + " bytes");
  if (bytes) barrier.expectation = event_of(step, lane);
  if (arrivals) barrier.last_arrival = event_of(step, lane);
  barrier.pending -= arrivals;
  barrier.count -= std::int64_t(operand(step, 3, lane, 32));
  Clock& clock = step.warp.clock;
  if (arrivals) barrier.arrivals.join(step.form.release ? clock.release() : clock.fenced);
  check_bytes(barrier, false);
  program_.set_result(step, lane, barrier.completed - barrier.first);
}

// The phase waits for the thread's `CopyAsync`s so far. `immediate` arrivals count towards it.
void AsyncUnits::arrive_after_copies(const Step& step, int lane) {
  Mbarrier& barrier = barrier_at(step, 0, lane);
  enter_phase(step, lane, barrier);
  if (barrier.pending == 0) refuse(Problem::PhaseOverrun, step, lane, "", {barrier.last_arrival});
  for (std::deque<AsyncCopy>& copies = step.warp.copies[lane]; !copies.empty();
       copies.pop_front()) {
    const AsyncCopy& copy = copies.front();
    program_.land_copy(step.warp, lane, copy);
    if (copy.size != kChunkBytes) continue;
    Mark& write = chunks_[copy.destination / kChunkBytes].write;
    write = mark(step, lane, barrier.agent, barrier.completed + 1);
    write.access.pc = copy.pc;
  }
  barrier.pending -= step.instruction.immediate;
  barrier.last_arrival = event_of(step, lane);
  barrier.arrivals.join(step.warp.clock.release());
}

// A parity tells only two phases apart. So the current phase must not be able to end before a wait
// for the last one has, or that wait may sleep through both.
void AsyncUnits::require_seen(const Mbarrier& barrier) const {
  for (std::size_t warp = 0; warp < warps_.size(); ++warp)
    if (barrier.waits[warp].number > barrier.signalled.of(warps_[warp].waiter))
      throw Finding{Problem::MissedPhase,
                    program_.id_,
                    barrier.waits[warp].event,
                    {barrier.last_arrival},
                    {}};
}

void AsyncUnits::complete_phase(Mbarrier& barrier) {
  require_seen(barrier);
  for (Mbarrier::Wait& wait : barrier.waits) wait.number = 0;
  barrier.arrivals.raise(barrier.agent, ++barrier.completed);
  barrier.released = std::exchange(barrier.arrivals, {});
  barrier.pending = barrier.count;
  barrier.expected_bytes = barrier.copied_bytes = 0;
  barrier.copies.clear();
  idle_rounds_ = 0;
}

// Whether the latest phase with the parity of sources[1] is over.
void AsyncUnits::test_barrier(const Step& step) {
  Warp& warp = step.warp;
  std::optional<std::pair<Word, Word>> last;
  bool over = false;
  each_lane(step.active, [&](int lane) {
    const std::pair asked{operand(step, 0, lane, 32), operand(step, 1, lane, 1)};
    if (asked != std::exchange(last, asked)) {
      Mbarrier& barrier = barrier_at(step, 0, lane);
      auto is_current = [&] {
        return ((barrier.completed - barrier.first) ^ asked.second) % 2 == 0;
      };
      if (is_current() && barrier.can_complete()) complete_phase(barrier);
      over = !is_current();
      if (over) {
        bool stale = barrier.completed == barrier.first ||
                     warp.clock.knows(barrier.agent) >= barrier.completed;
        WarpState& state = warps_[warp.index];
        warp.clock.learn(state.waiter, ++state.waits);
        barrier.waits[warp.index] = {event_of(step, lane), state.waits, stale};
        if (!stale && barrier.can_complete()) require_seen(barrier);
        warp.clock.learn(barrier.agent, barrier.completed);
        warp.clock.observed.join(barrier.released);
        if (step.form.acquire) warp.clock.acquire(barrier.released);
      } else {
        warp.polled = warp.stalled = true;
        warps_[warp.index].awaited = &barrier;
        warps_[warp.index].waiting = event_of(step, lane);
      }
    }
    program_.set_result(step, lane, over);
  });
}

}  // namespace naiad::sim
