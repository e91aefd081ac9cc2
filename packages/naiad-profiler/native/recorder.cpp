#include "recorder.h"

#include <naiad/gil.h>
#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <utility>

namespace naiad::profiler {
namespace {

const std::shared_ptr<Thread>& own_thread() {
  static std::atomic<int64_t> threads{0};
  thread_local const std::shared_ptr<Thread> thread(new Thread{threads++, {}, {}, {}});
  return thread;
}

// Innermost first. It needs the GIL.
template <class Visit>
void walk_frames(Visit visit) {
  PyFrameObject* frame = PyThreadState_GetFrame(PyThreadState_Get());
  while (frame) {
    PyCodeObject* code = PyFrame_GetCode(frame);
    visit(frame, code);
    Py_DECREF(code);
    PyFrameObject* caller = PyFrame_GetBack(frame);
    Py_DECREF(frame);
    frame = caller;
  }
}

std::string bytes_of(PyObject* text) {
  PyObject* encoded = PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
  std::string bytes = encoded ? PyBytes_AS_STRING(encoded) : "";
  Py_XDECREF(encoded);
  return bytes;
}

// Ranges and scopes need not nest in each other, so others may be open inside the one that ends.
void close(std::vector<Thread::Open>& scopes, std::vector<Thread::Open>::iterator ended) {
  for (auto inner = scopes.erase(ended); inner != scopes.end(); ++inner)
    inner->hash = mix(inner == scopes.begin() ? 0 : std::prev(inner)->hash, inner->name);
}

}  // namespace

int64_t now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

Thread& this_thread() { return *own_thread(); }

Recorder& recorder() {
  // Never freed, since a vendor's thread may call in while the process exits.
  static Recorder* instance = [] {
    const auto unlock = [] { recorder().mutex.unlock(); };
    pthread_atfork([] { recorder().mutex.lock(); }, unlock, unlock);
    return new Recorder;
  }();
  return *instance;
}

// The Python calls that lead here. They are spelt out only for a context that is new.
struct Recorder::Frames {
  uint64_t hash = 0;
  std::vector<std::string> names;
  bool is_spelt = true;

  explicit Frames(bool wanted) {
    if (!wanted || !PyGILState_GetThisThreadState()) return;
    is_spelt = false;
    with_gil([&] {
      walk_frames([&](PyFrameObject* frame, PyCodeObject* code) {
        hash = mix(hash, PyObject_Hash(code->co_filename) + PyObject_Hash(code->co_name));
        hash = mix(hash, int64_t{code->co_firstlineno} << 32 ^ PyFrame_GetLasti(frame));
      });
    });
  }

  void spell() {
    is_spelt = true;
    with_gil([&] {
      walk_frames([&](PyFrameObject* frame, PyCodeObject* code) {
        const std::string line = std::to_string(PyFrame_GetLineNumber(frame));
        names.push_back(bytes_of(code->co_filename) + ":" + line + "@" + bytes_of(code->co_name));
      });
    });
    std::reverse(names.begin(), names.end());
  }
};

void Recorder::begin_epoch(int64_t epoch, bool reads_frames, int64_t events) {
  std::lock_guard lock(mutex);
  epoch_ = epoch;
  reads_frames_ = reads_frames;
  events_wanted_ = events;
}

void Recorder::lead() {
  std::lock_guard lock(mutex);
  leader_ = own_thread();
}

// It is called with the mutex, and may give that up for a while.
std::shared_ptr<const Context> Recorder::context_of(const Thread& thread, Frames& frames) {
  for (;;) {
    const auto& scopes = thread.scopes.empty() && leader_ ? leader_->scopes : thread.scopes;
    const uint64_t around = scopes.empty() ? 0 : scopes.back().hash;
    const uint64_t hash = mix(mix(mix(around, frames.hash), epoch_), thread.state);
    if (auto found = contexts_.find(hash); found != contexts_.end()) return found->second;
    if (frames.is_spelt) {
      Context context{hash, epoch_, {}, std::move(frames.names), thread.state};
      for (const Thread::Open& scope : scopes) context.scopes.push_back(scope.name);
      return contexts_[hash] = std::make_shared<Context>(std::move(context));
    }
    mutex.unlock();
    frames.spell();
    mutex.lock();
  }
}

std::shared_ptr<Site> Recorder::find(const std::shared_ptr<const Context>& context, bool is_scope,
                                     const Label& label, int64_t kernel, int32_t device) {
  const uint64_t named = mix(mix(context->hash, label.name), label.note);
  std::shared_ptr<Site>& site = sites_[mix(mix(named, kernel), 2 * device + is_scope)];
  if (!site) {
    site.reset(new Site{context, is_scope, label, kernel, device, -1, {}});
    load_ += kSiteLoad;
  }
  return site;
}

std::shared_ptr<Site> Recorder::site(const Label& label, int64_t kernel, int32_t device) {
  if (epoch_ == kIdle) return nullptr;
  Frames frames(reads_frames_);
  std::lock_guard lock(mutex);
  return find(context_of(this_thread(), frames), false, label, kernel, device);
}

std::shared_ptr<Site> Recorder::site_in(std::shared_ptr<const Context> context, const Label& label,
                                        int64_t kernel, int32_t device) {
  std::lock_guard lock(mutex);
  return find(context, false, label, kernel, device);
}

void Recorder::push(std::string name, std::string note, bool is_range) {
  Thread& thread = this_thread();
  Frames frames(epoch_ != kIdle && reads_frames_);
  std::lock_guard lock(mutex);
  const uint64_t hash = mix(thread.scopes.empty() ? 0 : thread.scopes.back().hash, name);
  thread.scopes.push_back({name, hash, is_range, nullptr, 0});
  if (is_range) with_ranges_.insert(own_thread());
  if (epoch_ == kIdle) return;
  const Label label{std::move(name), std::move(note)};
  const auto site = find(context_of(thread, frames), true, label, kForeign, kHost);
  thread.scopes.back().site = site;
  tally(site, {}, thread.scopes.back().start = now(), 1, 0);
}

bool Recorder::pop(const std::string& note, bool is_range) {
  const int64_t end = now();
  Thread& thread = this_thread();
  std::lock_guard lock(mutex);
  auto& scopes = thread.scopes;
  const auto is_wanted = [&](const Thread::Open& open) { return open.is_range == is_range; };
  const auto found = std::find_if(scopes.rbegin(), scopes.rend(), is_wanted);
  if (found == scopes.rend()) return false;
  if (std::shared_ptr<Site> site = found->site) {
    if (!note.empty()) {
      const auto noted = find(site->context, true, {found->name, note}, kForeign, kHost);
      tally(noted, {}, found->start, 1, 0);
      if (site->label.note.empty()) site = noted;
    }
    const int32_t row = tally(site, {}, found->start, 0, 0);
    keep({site->position, row, found->start, end, thread.id});
  }
  close(scopes, std::next(found).base());
  if (is_range && std::none_of(scopes.begin(), scopes.end(), is_wanted))
    with_ranges_.erase(own_thread());
  return true;
}

void Recorder::drop_ranges() {
  std::lock_guard lock(mutex);
  for (const std::shared_ptr<Thread>& thread : std::exchange(with_ranges_, {})) {
    for (size_t i = thread->scopes.size(); i-- > 0;)
      if (thread->scopes[i].is_range) close(thread->scopes, thread->scopes.begin() + i);
  }
}

Totals& Recorder::totals_of(const std::shared_ptr<Site>& site, int64_t time) {
  if (site->position < 0) {
    site->position = changed_.size();
    site->totals.first = time;
    changed_.push_back(site);
  }
  return site->totals;
}

int32_t Recorder::tally(const std::shared_ptr<Site>& site, const Shape& shape, int64_t time,
                        int64_t count, int64_t nanoseconds) {
  Totals& totals = totals_of(site, time);
  uint64_t hash = 0;
  for (int64_t word : shape) hash = mix(hash, word);
  const auto [entry, is_new] = totals.row_of_shape.try_emplace(hash, totals.row_of_shape.size());
  if (is_new) {
    totals.rows.insert(totals.rows.end(), {0, 0});
    totals.rows.insert(totals.rows.end(), shape.begin(), shape.end());
    load_ += 4;
  }
  int64_t* row = &totals.rows[entry->second * (2 + shape.size())];
  row[0] += count;
  row[1] += nanoseconds;
  return entry->second;
}

void Recorder::keep(const Event& event) {
  if (events_wanted_ <= 0) return;
  --events_wanted_;
  ++load_;
  events_.push_back(event);
}

void Recorder::add_launch(const Ticket& ticket, int64_t start, int64_t end, int64_t lane) {
  const bool is_timed = start != kUntimed;
  std::lock_guard lock(mutex);
  const int32_t row =
      tally(ticket.site, ticket.shape, is_timed ? start : now(), 1, is_timed ? end - start : 0);
  if (is_timed) keep({ticket.site->position, row, start, end, lane});
}

void Recorder::add_samples(const std::shared_ptr<Site>& site, int64_t offset, std::string reason,
                           int64_t count) {
  std::lock_guard lock(mutex);
  totals_of(site, now()).samples[{offset, std::move(reason)}] += count;
}

Harvest Recorder::harvest() {
  std::lock_guard lock(mutex);
  Harvest harvest{{}, std::exchange(events_, {})};
  for (const std::shared_ptr<Site>& site : std::exchange(changed_, {})) {
    site->position = -1;
    harvest.sites.emplace_back(site, std::exchange(site->totals, {}));
  }
  contexts_.clear();
  sites_.clear();
  load_ = 0;
  return harvest;
}

}  // namespace naiad::profiler
