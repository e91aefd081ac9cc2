// How the runtime's native dispatcher hands a launch to a backend without entering Python.
//
// A backend's loaded kernel has an attribute `entry`: a capsule named NAIAD_ENTRY_CAPSULE that
// points to a NaiadEntry, which lives as long as that loaded kernel does.
#pragma once

#include <stdint.h>

#define NAIAD_ENTRY_CAPSULE "naiad.entry.v1"

// One argument of the kernel's IR function.
typedef struct {
  // The address, or the number in the format of the IR argument, in the low bytes.
  uint64_t bits;
  // For a pointer, the addresses that its storage spans. 0 and UINT64_MAX if they are unknown.
  uint64_t begin, end;
} NaiadArgument;

// Each host thread that runs programs of a launch calls `enter` before and `leave` after them.
// `stack` is an address in a frame that lies above theirs.
typedef struct NaiadWatcher {
  void (*enter)(const struct NaiadWatcher *self, const void *stack);
  void (*leave)(const struct NaiadWatcher *self);
} NaiadWatcher;

typedef struct {
  const NaiadArgument *arguments;
  uint32_t argument_count;
  uint32_t grid[3];  // Each from 1 to INT32_MAX.
  int32_t device;
  // Where `has_stream` is 0, a GPU backend uses the device's current stream.
  int32_t has_stream;
  void *stream;
  const NaiadWatcher *watcher;  // Usually null.
} NaiadLaunch;

typedef struct {
  // Called with the GIL held. Returns 0, or -1 with a Python exception set.
  int (*launch)(void *self, const NaiadLaunch *launch);
  void *self;
} NaiadEntry;
