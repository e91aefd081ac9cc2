// Which accesses of one program are ordered, and what each byte remembers of its accesses.
//
// Each warp has a clock that advances when it synchronises, and knows up to which time it is
// ordered after each warp, itself included. Two lanes of one warp are not ordered until they
// synchronise. Barriers, and atomics that release and acquire, pass that knowledge on.
#pragma once

#include <algorithm>

#include "code.hpp"

namespace naiad::sim {

using Time = std::uint32_t;
using Agent = std::uint32_t;  // something other than a warp that keeps time: see asynchronous.hpp

struct Times {
  std::array<Time, kMaxWarps> of_warp{};
  std::vector<Time> of_agent;

  Time of(Agent agent) const { return agent < of_agent.size() ? of_agent[agent] : 0; }

  void raise(Agent agent, Time time) {
    if (agent >= of_agent.size()) of_agent.resize(agent + 1);
    of_agent[agent] = std::max(of_agent[agent], time);
  }

  void join(const Times& other) {
    for (int warp = 0; warp < kMaxWarps; ++warp)
      of_warp[warp] = std::max(of_warp[warp], other.of_warp[warp]);
    for (Agent agent = Agent(other.of_agent.size()); agent-- > 0;)
      raise(agent, other.of_agent[agent]);
  }
};

struct Access {
  Time time;  // 0 where there has been none, which is before everything
  std::uint32_t pc : 20, thread : 10, strong : 1;
};

class Clock {
 public:
  Clock(int warp, int warp_size) : warp_(warp), shift_(__builtin_ctz(warp_size)) {}

  int warp_of(const Access& access) const { return access.thread >> shift_; }

  Access access(std::uint32_t pc, int lane, bool strong) const {
    return {now_, pc, std::uint32_t(warp_ << shift_ | lane), strong};
  }

  // Whether `earlier` happens before `current`, an access of this warp.
  bool orders(const Access& earlier, const Access& current) const {
    if (earlier.time <= known_.of_warp[warp_of(earlier)] || earlier.thread == current.thread)
      return true;
    return !lanes_known_.empty() && warp_of(earlier) == warp_ &&
           earlier.time <= lanes_known_[pair(current.thread, earlier.thread)];
  }

  bool races(const Access& earlier, const Access& current) const {
    return !orders(earlier, current) && !(earlier.strong && current.strong);
  }

  // All that this warp has done and seen, for others to acquire.
  Times release() {
    Times times = known_;
    times.of_warp[warp_] = now_++;
    return times;
  }

  void acquire(const Times& times) { known_.join(times); }

  Time knows(Agent agent) const { return known_.of(agent); }
  void learn(Agent agent, Time time) { known_.raise(agent, time); }

  void synchronise_some(Mask lanes) {
    lanes_known_.resize(std::size_t(1) << 2 * shift_);
    for (int earlier = 0; earlier < 1 << shift_; ++earlier) {
      Time latest = lanes >> earlier & 1 ? now_ : 0;
      each_lane(lanes,
                [&](int lane) { latest = std::max(latest, lanes_known_[pair(lane, earlier)]); });
      each_lane(lanes, [&](int lane) { lanes_known_[pair(lane, earlier)] = latest; });
    }
    ++now_;
  }

  // A fence makes later relaxed writes release, and earlier relaxed reads acquire.
  Times fenced, observed;

 private:
  int pair(int current, int earlier) const {
    int lane_bits = (1 << shift_) - 1;
    return (current & lane_bits) << shift_ | (earlier & lane_bits);
  }

  int warp_, shift_;
  Time now_ = 1;
  Times known_;
  std::vector<Time> lanes_known_;  // after barriers of part of the warp
};

// The last write of one byte, and two of its reads.
//
// Two reads that are not ordered with each other are enough under barriers of the whole program:
// any write that races with some read races with one of them. The first is by the lowest thread.
struct History {
  Access write, plain_write;  // the last of any kind, and the last that was not strong
  Access reads[2];
  std::uint32_t replicas;  // the warps that wrote this same value, if several threads did

  const Access& rival_write(const Access& access) const {
    return access.strong ? plain_write : write;
  }

  bool read_races(const Clock& clock, const Access& read) const {
    return clock.races(rival_write(read), read) && !(replicas >> clock.warp_of(read) & 1);
  }

  void record_read(const Clock& clock, Access read) {
    if (clock.orders(reads[0], read)) {
      reads[0] = read;
      return;
    }
    if (read.thread < reads[0].thread) {
      Access displaced = reads[0];
      bool keep_second =
          !clock.orders(reads[1], read) && clock.warp_of(displaced) == clock.warp_of(read);
      reads[0] = read;
      if (!keep_second) reads[1] = displaced;
    } else if (clock.warp_of(read) != clock.warp_of(reads[0]) || clock.orders(reads[1], read)) {
      reads[1] = read;
    }
  }

  void record_write(const Clock& clock, const Access& access, bool changes) {
    if (!changes && clock.races(write, access))
      replicas |= 1u << clock.warp_of(write) | 1u << clock.warp_of(access);
    else
      replicas = 0;
    write = access;
    if (!access.strong) plain_write = access;
  }
};

}  // namespace naiad::sim
