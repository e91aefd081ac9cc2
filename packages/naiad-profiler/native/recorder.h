// Adds up launches and scopes by where they happen, until Python takes the totals.
//
// Vendors' libraries call in from threads that lack the GIL, so a mutex guards everything. The GIL
// is never asked for while it is held.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace naiad::profiler {

// Nanoseconds on the clock of Python's `time.monotonic_ns`.
int64_t now();

constexpr int64_t kIdle = -1, kForeign = -1, kUntimed = -1;
constexpr int32_t kHost = -1;

// Where in the program a thread is.
struct Context {
  uint64_t hash;
  int64_t epoch;  // Python knows which profiles were active in each.
  std::vector<std::string> scopes, frames;
  std::string state;
};

// What a hook says about the next launch, or a user about a scope.
struct Label {
  std::string name;
  std::string note;  // Metrics, as JSON.
};

// The numbers on which the work of a launch depends.
using Shape = std::vector<int64_t>;

struct Totals {
  int64_t first = 0;
  // A row for each shape: its launches, its nanoseconds, then the shape.
  std::vector<int64_t> rows;
  std::unordered_map<uint64_t, int32_t> row_of_shape;
  // By offset in the code, which is -1 outside it, and reason for stalling, which may be empty.
  std::map<std::pair<int64_t, std::string>, int64_t> samples;
};

// A scope, or one kernel in one context.
struct Site {
  std::shared_ptr<const Context> context;
  bool is_scope;
  Label label;
  int64_t kernel;  // Python's number for it, or `kForeign`.
  int32_t device;

  int32_t position = -1;  // Among the sites that have totals.
  Totals totals;
};

// A launch whose time is not known yet.
struct Ticket {
  std::shared_ptr<Site> site;
  Shape shape;
};

struct Event {
  int32_t site, row;
  int64_t start, end;
  int64_t lane;  // A thread of the host, or a stream of a GPU.
};

struct Harvest {
  std::vector<std::pair<std::shared_ptr<const Site>, Totals>> sites;
  std::vector<Event> events;
};

struct Thread {
  struct Open {
    std::string name;
    uint64_t hash;  // Of its name and those around it.
    bool is_range;  // Whether a vendor's library opened it.
    std::shared_ptr<Site> site;
    int64_t start;
  };

  int64_t id;
  std::vector<Open> scopes;
  std::string state;
  Label next_launch;
  // The launch of naiad's that is under way. A vendor's collector takes it.
  Ticket* launching = nullptr;
};

Thread& this_thread();

class Recorder {
 public:
  // `events` is how many more to keep beside the totals.
  void begin_epoch(int64_t epoch, bool reads_frames, int64_t events);
  // A thread that has no scope open counts under those of the thread that calls this.
  void lead();
  int64_t epoch() const { return epoch_; }

  void push(std::string name, std::string note, bool is_range);
  // Closes the innermost scope of that kind. False if there is none.
  bool pop(const std::string& note, bool is_range);
  // A vendor's library will not report the end of the ranges that are open, in any thread.
  void drop_ranges();

  // The calling thread's. Null while no profile is active.
  std::shared_ptr<Site> site(const Label&, int64_t kernel, int32_t device);
  std::shared_ptr<Site> site_in(std::shared_ptr<const Context>, const Label&, int64_t kernel,
                                int32_t device);
  // `start` may be `kUntimed`.
  void add_launch(const Ticket&, int64_t start, int64_t end, int64_t lane);
  void add_samples(const std::shared_ptr<Site>&, int64_t offset, std::string reason, int64_t count);

  // Whether Python should harvest now, to bound the memory here.
  bool is_full() const { return load_ > kMostLoad; }
  Harvest harvest();

  std::mutex mutex;

 private:
  static constexpr int64_t kSiteLoad = 32, kMostLoad = 1 << 16;

  struct Frames;
  std::shared_ptr<const Context> context_of(const Thread&, Frames&);
  std::shared_ptr<Site> find(const std::shared_ptr<const Context>&, bool is_scope, const Label&,
                             int64_t kernel, int32_t device);
  Totals& totals_of(const std::shared_ptr<Site>&, int64_t time);
  int32_t tally(const std::shared_ptr<Site>&, const Shape&, int64_t time, int64_t count,
                int64_t nanoseconds);
  void keep(const Event&);

  std::atomic<int64_t> epoch_{kIdle}, load_{0};
  std::atomic<bool> reads_frames_{false};
  int64_t events_wanted_ = 0;
  std::shared_ptr<Thread> leader_;
  std::set<std::shared_ptr<Thread>> with_ranges_;
  std::unordered_map<uint64_t, std::shared_ptr<const Context>> contexts_;
  std::unordered_map<uint64_t, std::shared_ptr<Site>> sites_;
  std::vector<std::shared_ptr<Site>> changed_;
  std::vector<Event> events_;
};

Recorder& recorder();

// Things are told apart by a 64-bit hash alone, so that finding one compares no strings.
inline uint64_t mix(uint64_t hash, uint64_t word) {
  const __uint128_t product = __uint128_t{hash ^ word ^ 0xa0761d6478bd642f} * 0xe7037ed1a0b428db;
  return (static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64)) + hash;
}

inline uint64_t mix(uint64_t hash, std::string_view text) {
  return mix(hash, text.empty() ? 0 : std::hash<std::string_view>{}(text));
}

}  // namespace naiad::profiler
