// The state of a launch under way: its programs, their warps and their memories.
//
// A value that hardware would not reliably give (uninitialised, still in flight, or read in a race)
// is an error only if it matters, since compilers load values that they then discard. Such a value
// gets a twin that differs from it, and a `Doubt` that says why. Instructions run on both; a doubt
// is reported when the two lead to different addresses, branches or global memory.
#pragma once

#include <deque>
#include <set>
#include <tuple>
#include <unordered_map>

#include "launch.hpp"
#include "ordering.hpp"

namespace naiad::sim {

using Doubt = std::uint32_t;  // an index into Program::doubts_; 0 for a reliable value
constexpr Doubt kNeverWritten = ~Doubt(0);
constexpr std::uint8_t kPoison = 0xff;  // NaN in every float format

class AsyncUnits;

// Large numbers of either sign, so that neither a minimum nor a maximum hides them all.
inline std::uint8_t twin_of(std::uint8_t value, Word address) {
  std::uint8_t twin = __builtin_parityll(address >> 2) ? 0xfa : 0x7a;
  return twin == value ? 0x55 : twin;
}

// What is shared by all the programs of a launch.
class Device {
 public:
  Device(const Code& code, const Launch& launch);

  // The index plus one of the range that the parameter at this offset points into, or else 0.
  std::uint32_t argument_at(int parameter, Word address) const;
  // The memory in which an access through a pointer derived from `argument` must lie.
  Range bounds(Word address, std::uint32_t& argument);
  void warn(Finding finding);

  const Code& code;
  const Launch& launch;
  Outcome outcome;
  std::uint64_t ticks = 0;    // instructions so far
  std::uint64_t changes = 0;  // to global memory
  std::uint64_t polls = 0;    // strong reads that changed nothing

 private:
  Range host_mapping(Word address);

  std::vector<Range> mappings_;
  std::set<std::pair<Problem, std::uint32_t>> warned_;
};

// Lanes of a warp that are at the same instruction.
struct Group {
  enum State : std::uint32_t { Ready, Deferred, Converging, AtBarrier, AtWarpBarrier };
  Mask lanes;
  std::uint32_t pc;
  State state;
};

struct AsyncCopy {
  std::uint32_t pc, destination, group;
  int size;
  Doubt doubt;
  std::uint8_t data[kMaxCopyBytes], twin[kMaxCopyBytes];
};

struct Warp {
  Warp(int index, const Code& code);

  Word* lanes(Register index) { return &values[std::size_t(index) * width]; }
  Word* twin_lanes(Register index) { return &twins[std::size_t(index) * width]; }
  std::uint32_t* argument_lanes(Register index) { return &arguments[std::size_t(index) * width]; }
  int thread(int lane) const { return index * width + lane; }
  // Adds a group, or merges it with one at the same instruction.
  void place(Group group);
  void prepare_twin(Register index);
  void settle_doubt(Register index, Doubt doubt);

  int index, width;
  std::vector<Word> values, twins;
  std::vector<Doubt> doubts;  // of each register; its twin is valid only with a doubt
  int doubtful_registers = 0;
  std::vector<std::uint32_t> arguments;  // of each register and lane: what it points into
  std::vector<std::uint8_t> holds_pointer;

  Mask alive = 0;
  std::vector<Group> groups;
  bool polled = false;
  bool stalled = false;  // in this turn, it has found that it must wait for asynchronous work
  Clock clock;
  std::vector<std::deque<AsyncCopy>> copies;  // of each lane, oldest first
  std::vector<std::uint32_t> committed_groups;
};

// Shared or local memory.
struct Scratch {
  struct Byte {
    Doubt doubt;
    std::uint16_t copies_in_flight;
    std::uint8_t twin;  // or, while a copy is in flight, the value that it brings
  };
  void reset(std::size_t size);

  std::vector<std::uint8_t> data;
  std::vector<Byte> state;
};

// The bytes that one instruction moves for each lane.
struct Transfer {
  std::uint8_t data[kMaxLanes][kMaxAccessBytes];
  std::uint8_t twin[kMaxLanes][kMaxAccessBytes];
  Doubt doubt = 0;
};

struct Address {
  Space space;
  Word offset;
  std::uint32_t argument;
};
Address resolve(Space space, Word address, std::uint32_t argument);
using Addresses = std::array<Address, kMaxLanes>;

// One instruction as some lanes of a warp run it.
struct Step {
  Warp& warp;
  std::uint32_t pc;
  const Instruction& instruction;
  const Form& form;
  Mask active;
};

// One program (a thread block). It is reused for the next when it ends.
class Program {
 public:
  explicit Program(Device& device);
  ~Program();
  void start(Dimensions id);
  // Gives each warp a turn. Throws a Finding.
  void run_round();
  bool finished() const { return live_warps_ == 0; }
  // Visits all the state that decides what the program does next.
  void visit_state(const std::function<void(const void*, std::size_t)>& visit) const;
  Finding stuck(Problem problem) const;

 private:
  friend class AsyncUnits;

  struct Barrier {
    std::array<Mask, kMaxWarps> waiting{};
    std::uint32_t expected = 0, warps = 0, votes = 0, pc = 0;
    Times times;
  };
  struct Page {
    static constexpr Word kBytes = 128;
    History bytes[kBytes];
  };

  // control.cpp
  bool run_warp(Warp& warp);
  void run_group(Warp& warp, Group group, std::uint32_t stop, std::int64_t& budget);
  Mask guarded(Warp& warp, std::uint32_t pc, Mask lanes);
  bool converged(const Step& step, Mask lanes);
  void execute(const Step& step, Mask lanes);
  void compute(const Step& step, Mask lanes);
  void exit_lanes(Warp& warp, Mask lanes);
  void set_result(const Step& step, int lane, Word value);
  void call_host(const Step& step);

  // barriers.cpp
  void arrive(const Step& step);
  void count_warp(Warp& warp, Barrier& barrier);
  void try_release(Barrier& barrier);
  void warp_barrier(const Step& step);
  void release_warp_barriers(Warp& warp);
  void order_strong_access(const Step& step, const Address& address, bool reads, bool writes);

  // memory_instructions.cpp
  void locate(const Step& step, int source, Space space, int size, Addresses& addresses);
  void count_traffic(const Step& step, const Addresses& addresses, int size);
  void collect(const Step& step, Transfer& transfer);
  void deliver(const Step& step, const Transfer& transfer);
  void load(const Step& step);
  void store(const Step& step);
  void atomic(const Step& step);
  void load_matrix(const Step& step);
  void store_matrix(const Step& step);
  void copy_local(const Step& step);
  void copy_async(const Step& step);
  void wait_copies(const Step& step);
  void land_copy(const Warp& warp, int lane, const AsyncCopy& copy);

  // memory.cpp
  std::pair<int, int> readable_part(const Step& step, int lane, Address address, int size);
  void check_bounds(const Step& step, int lane, Address address, int size, bool writes);
  void read(const Step& step, int lane, const Address& address, int size, Transfer& transfer);
  void read_global(const Step& step, int lane, const Address& address, int size,
                   Transfer& transfer);
  void write(const Step& step, int lane, const Address& address, int size,
             const Transfer& transfer);
  void check_write(const Step& step, int lane, const Address& address, const History& history);
  History* global_history(Word address);
  void forget_global_history();

  // program.cpp
  Finding finding(Problem problem, const Step& step, int lane) const;
  Finding finding(Problem problem, const Step& step, int lane, const Address& address, int size,
                  const Access* other = nullptr) const;
  Doubt doubt(Problem problem, const Step& step, int lane, const Address& address,
              const Access* other = nullptr);
  [[noreturn]] void report_use(Doubt doubt, const Step& step, int lane) const;
  void require_reliable(const Step& step, Register index, int bits);

  Device& device_;
  const Code& code_;
  Dimensions id_{};
  std::vector<Warp> warps_;
  int live_warps_ = 0;
  bool all_released_ = false;
  std::array<Barrier, kBarriers> barriers_;
  Times exited_;
  std::unordered_map<Word, Times> released_at_;
  Scratch shared_, local_;
  std::vector<History> shared_history_;
  std::unordered_map<Word, Page*> pages_;
  std::deque<Page> page_pool_;
  std::pair<Word, Page*> last_page_;
  std::vector<Finding> doubts_;
  std::map<std::tuple<Problem, std::uint32_t, std::uint32_t>, Doubt> known_doubts_;
  std::unique_ptr<AsyncUnits> async_;  // only for code that uses them
};

}  // namespace naiad::sim
