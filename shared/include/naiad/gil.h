// Gives up and takes Python's lock in a way that survives the interpreter's exit.
//
// Before 3.14, Python ends a daemon thread that asks for the lock after that, by unwinding its
// stack. Passing through a destructor or generated code would abort the process, so the thread
// sleeps instead until the process ends, as it does in later versions.
#pragma once

#include <Python.h>
#include <unistd.h>

#include <exception>

namespace naiad {

template <class Take>
void take_gil_or_sleep(Take take) {
  struct Sleeper {
    bool taken = false;
    ~Sleeper() {
      while (!taken) pause();
    }
  } sleeper;
  take();
  sleeper.taken = true;
}

class GilReleased {
 public:
  GilReleased() : state_(PyEval_SaveThread()) {}
  GilReleased(const GilReleased&) = delete;
  ~GilReleased() {
    take_gil_or_sleep([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_;
};

// Calls `body` with the lock, from any thread. Once the interpreter is exiting it does nothing.
template <class Body>
void with_gil(Body body) {
  if (!Py_IsInitialized()) return;
  PyGILState_STATE state;
  // The body may lose the lock and ask again, so it is under the same guard.
  std::exception_ptr thrown;
  take_gil_or_sleep([&] {
    state = PyGILState_Ensure();
    try {
      body();
    } catch (const std::exception&) {
      thrown = std::current_exception();
    }
  });
  PyGILState_Release(state);
  if (thrown) std::rethrow_exception(thrown);
}

}  // namespace naiad
