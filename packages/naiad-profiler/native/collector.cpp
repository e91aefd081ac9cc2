#include "collector.h"

#include <cxxabi.h>

#include <cstdlib>
#include <utility>

namespace naiad::profiler {
namespace {

// Launches that fail or are captured never get a record. Beyond this many, the oldest are dropped.
constexpr size_t kMostLaunches = 1 << 20;

// Where a graph was replayed, and below that where the kernel was captured.
std::shared_ptr<const Context> joined(const Context& replay, const Context& capture) {
  auto context = std::make_shared<Context>(replay);
  context->hash = mix(replay.hash, capture.hash);
  for (auto path : {&Context::scopes, &Context::frames}) {
    std::vector<std::string>& names = (*context).*path;
    names.push_back("<captured_at>");
    names.insert(names.end(), (capture.*path).begin(), (capture.*path).end());
  }
  if (!capture.state.empty()) context->state = capture.state;
  return context;
}

}  // namespace

std::string Collector::demangle(const char* name) {
  if (!name) return "<unnamed kernel>";
  // The demangler would also take a plain name such as "f" for a type.
  const bool is_mangled = name[0] == '_' && name[1] == 'Z';
  const std::unique_ptr<char, decltype(&std::free)> plain(
      is_mangled ? abi::__cxa_demangle(name, nullptr, nullptr, nullptr) : nullptr, std::free);
  return plain ? plain.get() : name;
}

std::optional<Ticket> Collector::take_ticket(int32_t device) {
  devices |= uint64_t{1} << device % 64;
  if (Ticket* own = std::exchange(this_thread().launching, nullptr)) return *own;
  if (auto site = recorder().site({}, kForeign, device)) return Ticket{std::move(site), {}};
  return std::nullopt;
}

void Collector::note_launch(uint64_t correlation, int32_t device, bool is_graph) {
  std::optional<Ticket> ticket = take_ticket(device);
  if (!ticket) return;
  std::lock_guard lock(mutex_);
  // A runtime's call and the driver's call inside it share a number.
  launches_.try_emplace(launches_.end(), correlation, Launch{std::move(*ticket), is_graph});
  if (launches_.size() > kMostLaunches) launches_.erase(launches_.begin());
}

void Collector::note_capture(uint64_t node, uint64_t correlation) {
  std::lock_guard lock(mutex_);
  auto launch = launches_.find(correlation);
  if (launch == launches_.end() || launch->second.is_graph) return;
  captures_[node] = std::move(launch->second.ticket);
  launches_.erase(launch);
}

void Collector::note_clone(uint64_t node, uint64_t original) {
  std::lock_guard lock(mutex_);
  if (auto found = captures_.find(original); found != captures_.end())
    captures_.insert_or_assign(node, Ticket(found->second));
}

void Collector::finish(const Run& run) {
  std::lock_guard lock(mutex_);
  const auto launch = launches_.find(run.correlation);
  if (launch == launches_.end()) return;
  Ticket ticket = launch->second.ticket;
  std::shared_ptr<const Context> context = ticket.site->context;
  if (!launch->second.is_graph) {
    launches_.erase(launch);
  } else if (auto capture = captures_.find(run.graph_node); capture != captures_.end()) {
    ticket = capture->second;
    context = joined(*context, *ticket.site->context);
  }
  const Site& known = *ticket.site;
  if (known.kernel == kForeign) {
    auto [name, is_new] = names_.try_emplace(run.name ? run.name : "");
    if (is_new) name->second = demangle(run.name);
    const int32_t device = run.device.value_or(known.device);
    ticket.site = recorder().site_in(context, {name->second, {}}, kForeign, device);
  } else if (context != known.context) {
    ticket.site = recorder().site_in(context, known.label, known.kernel, known.device);
  }
  // A vendor gives zeros for a kernel whose times it could not take.
  const bool is_timed = run.start > 0 && run.end >= run.start;
  if (!is_timed) ++losses_["launches without a time"];
  const int64_t start = is_timed ? run.start + clock_offset_ : kUntimed;
  recorder().add_launch(ticket, start, run.end + clock_offset_, run.stream);
}

void Collector::forget_all() {
  std::lock_guard lock(mutex_);
  launches_.clear();
  captures_.clear();
  names_.clear();
  recorder().drop_ranges();
}

void Collector::lose(const std::string& what, int64_t count) {
  std::lock_guard lock(mutex_);
  if (count) losses_[what] += count;
}

std::map<std::string, int64_t> Collector::take_losses() {
  std::lock_guard lock(mutex_);
  return std::exchange(losses_, {});
}

}  // namespace naiad::profiler
