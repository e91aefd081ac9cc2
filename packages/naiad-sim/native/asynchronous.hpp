// The units of a program that work beside its threads: warp group products, bulk copies and the
// barriers in memory that signal them.
//
// Such work is finished for a warp only once it has waited, or is ordered after a warp that has. So
// each source of completions is an agent, with an entry of its own in the warps' clocks: a warp
// group counts its products, an mbarrier its phases, and a thread its groups of bulk copies. Work
// leaves a `Mark` on the memory that it uses, and whoever touches that memory must know the mark's
// time. The outcome does not depend on when the simulator really moves the bytes.
#pragma once

#include <utility>

#include "machine.hpp"
#include "tensor_map.hpp"

namespace naiad::sim {

constexpr int kChunkBytes = 16;  // asynchronous work uses shared memory in whole aligned chunks
constexpr int kGroupWarps = 4;

// Agents that count, for each warp, the time up to which its writes have passed a proxy fence.
enum Proxy : std::uint32_t { kSharedProxy, kGlobalProxy, kTensorMapProxy, kProxies };

struct Mark {
  Access access{};  // its time is that of the agent
  Agent agent = 0;

  bool done_for(const Warp& warp) const { return access.time <= warp.clock.knows(agent); }
};

class AsyncUnits {
 public:
  explicit AsyncUnits(Program& program);

  // asynchronous.cpp
  // False while the instruction must wait for other warps.
  bool admit(const Step& step);
  void execute(const Step& step);
  // Throws if the warps have only waited for each other for many rounds.
  void end_round(bool all_waited);
  void finish();
  // A thread's own accesses, which must keep clear of unfinished work.
  void check_read(const Step& step, int lane, const Address& address, int size, Transfer& transfer);
  void check_write(const Step& step, int lane, const Address& address, int size, bool changes);

 private:
  struct Chunk {
    Mark write;
    std::vector<Mark> reads;     // the latest of each agent
    bool written = true;         // by a thread, or not at all, since the last bulk copy to it
    bool read = false;           // by a thread since then
    std::uint32_t verified = 0;  // the warps that have found its bytes ready and reliable
  };

  // A run of a bulk copy: contiguous in global memory, and in shared memory before the swizzle.
  struct Row {
    Word address;
    std::uint32_t size, offset;
  };
  struct Box {
    std::vector<Row> rows;  // only what lies inside the tensor
    std::uint32_t bytes = 0, argument = 0;
    int swizzle = 0;
    bool fills_with_nan = false, rounds_to_tf32 = false;
    const char* element = nullptr;
    Word map = 0;  // the address of its tensor map, if that is in global memory
  };
  // Global memory that a bulk copy uses.
  struct Footprint {
    Mark mark;
    std::vector<Row> rows;
    Word begin, end;
    bool writes, reduces;
  };
  struct Store {
    Mark mark;
    std::vector<Row> rows;
    std::vector<std::uint8_t> data;
    Form combining;
  };
  struct BulkGroups {
    Agent read = 0, written = 0;
    Time committed = 0;
    Mark last_read;
    std::deque<Store> stores;
  };
  struct AcquiredMap {
    Access access;
    TensorMap contents;
    bool released;
  };

  struct Mbarrier {
    struct Wait {
      Event event;
      Time number = 0;     // among the warp's waits, while the phase that it saw begin lasts
      bool stale = false;  // it passed on a phase that the warp already knew to be over
    };
    Agent agent = 0;
    bool live = false;
    Time completed = 0, first = 0;  // phases so far, and those before it was last initialised
    std::int64_t count = 0, pending = 0, expected_bytes = 0, copied_bytes = 0;
    Times arrivals, released;
    Times signalled;  // the waits that some arrival or copy has followed
    Event last_arrival, expectation;
    std::vector<Event> copies;  // of the current phase
    std::array<Wait, kMaxWarps> waits;

    bool can_complete() const { return pending == 0 && expected_bytes == copied_bytes; }
  };

  struct Product {
    std::uint32_t pc;
    Word descriptors[2];
  };
  struct WarpGroup {
    Agent agent = 0;
    std::deque<Product> products;  // those that some of its warps have yet to start
    Time started_by_all = 0;
  };
  // How a register takes part in the products of its warp, which are numbered from 1.
  struct RegisterUse {
    Time receives = 0;  // it holds a result of this product, perhaps through moves
    Time lent = 0;      // it is an operand of this one
    std::uint32_t pc = 0, written_at = 0;
    Time changed = 0;  // the number of the fence that must follow its last change
  };
  struct WarpState {
    Time started = 0, finished = 0, fences = 0;
    Agent waiter = 0;  // counts its waits at mbarriers
    Time waits = 0, waits_before_product = 0;
    std::deque<Time> groups;
    std::vector<RegisterUse> registers;
    std::int64_t register_limit = 0;
    const Mbarrier* awaited = nullptr;
    Event waiting;
  };

  // asynchronous.cpp
  Agent new_agent() { return agents_++; }
  Mark mark(const Step& step, int lane, Agent agent, Time time) const;
  Word operand(const Step& step, int source, int lane, int bits);
  [[noreturn]] void refuse(Problem problem, const Step& step, int lane, std::string detail,
                           std::vector<Event> others = {}) const;
  void proxy_fence(const Step& step);
  bool fenced(const Warp& warp, const Access& write, Proxy proxy) const;
  Finding early_read(const Step& step, int lane, const Address& address, const Mark& write) const;
  void require_finished(const Step& step, int lane, std::uint32_t at, const Chunk& chunk) const;
  Doubt read_chunk(const Step& step, int lane, std::uint32_t at, const Mark& mark);
  void write_chunk(const Step& step, int lane, std::uint32_t at, const Mark& mark);
  void twin_chunk(std::uint32_t at, std::uint8_t* twin) const;
  const Footprint* unfinished(const Warp& warp, Word address, Word size, bool writes,
                              bool reduces) const;

  // mbarriers.cpp
  Address barrier_address(const Step& step, int source, int lane);
  Mbarrier& barrier_at(const Step& step, int source, int lane);
  void initialise_barrier(const Step& step, int lane);
  void enter_phase(const Step& step, int lane, Mbarrier& barrier);
  void check_bytes(const Mbarrier& barrier, bool stuck) const;
  Mark count_copy(const Step& step, int lane, Mbarrier& barrier, std::uint32_t bytes);
  void arrive(const Step& step, int lane);
  void arrive_after_copies(const Step& step, int lane);
  void test_barrier(const Step& step);
  void require_seen(const Mbarrier& barrier) const;
  void complete_phase(Mbarrier& barrier);

  // bulk_copies.cpp
  TensorMap tensor_map(const Step& step, int lane, const Address& address);
  void acquire_tensor_map(const Step& step, int lane);
  Box tensor_box(const Step& step, int lane);
  Box linear_box(const Step& step, int lane);
  void use_global(const Step& step, int lane, Box& box, const Mark& mark, bool writes);
  void use_map(Word address, const Mark& mark);
  void bulk_copy(const Step& step, int lane);
  void bulk_load(const Step& step, int lane, std::uint32_t start, Box& box);
  void bulk_store(const Step& step, int lane, std::uint32_t start, Box& box);
  void wait_bulk(const Step& step, int lane);
  void land(const Store& store);

  // warp_groups.cpp
  WarpGroup& group_of(const Step& step);
  void track_registers(const Step& step);
  void lend_registers(const Step& step, bool accumulates);
  Doubt read_matrix(const Step& step, Word descriptor, bool is_b, const Mark& mark,
                    std::vector<double>& matrix, bool twins);
  void start_product(const Step& step);
  Time awaited_product(const Step& step) const;
  void wait_products(const Step& step);
  bool resize_registers(const Step& step);

  Program& program_;
  Agent agents_ = kProxies * kMaxWarps;
  std::vector<Chunk> chunks_;
  std::map<std::uint32_t, Mbarrier> barriers_;
  std::map<int, BulkGroups> bulk_groups_;  // by thread
  std::deque<Footprint> footprints_;
  std::unordered_map<Word, Access> global_writes_;  // the last by a thread to each chunk
  std::map<Word, std::vector<AcquiredMap>> acquired_maps_;
  std::vector<WarpGroup> groups_;
  std::vector<WarpState> warps_;
  bool has_products_ = false, has_bulk_copies_ = false;
  std::int64_t spare_registers_ = 0;
  int idle_rounds_ = 0;
};

inline Event event_of(const Access& access) { return {access.pc, int(access.thread)}; }
inline Event event_of(const Step& step, int lane) { return {step.pc, step.warp.thread(lane)}; }
inline int first_lane(const Step& step) { return __builtin_ctzll(step.active); }

}  // namespace naiad::sim
