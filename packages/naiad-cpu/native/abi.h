// What compiled kernels and the native library agree on. `naiad/cpu/abi.py` is the other side.
//
// Every field is one 64-bit word, so that generated code can address them by position.
#pragma once

#include <cstdint>

#include "naiad/launch.h"

namespace naiad {

// In a table of addresses, marks a lane whose mask is false.
constexpr int64_t kMaskedLane = INT64_MIN;

// What all kinds of tile access tell the library.
struct Access {
  int64_t site;    // Which op of the kernel this is.
  int64_t origin;  // The argument whose bounds apply, or -1 for none.
  int64_t bytes;   // The size of an element.
  char* tile;      // The program's own dense copy of the tile.
  uint64_t other;  // The bits that a load gives for masked lanes.
};

struct Axis {
  int64_t size;
  int64_t stride;     // In bytes.
  int64_t count;      // How many positions the box has, of the tile's `size`.
  int64_t low, high;  // Of those, the ones from `low` up to `high` are live.
};

// An access whose addresses are linear in the index, and whose live lanes form a box.
struct Box {
  Access access;
  int64_t address;  // Of the box's first element, whose copy is at `access.tile`.
  int64_t rank;

  // The axes follow in memory.
  const Axis* axes() const { return reinterpret_cast<const Axis*>(this + 1); }
};

// An access with an address for each lane.
struct Scatter {
  Access access;
  int64_t count;
  const int64_t* addresses;
  const int32_t* origins;  // One for each lane, or null where `access.origin` holds for all.
};

enum class Fault : int64_t { kLoad, kWrite, kAssertion };

struct Thread;

// A service that gives an integer gives nonzero if the program must stop.
struct Services {
  int64_t (*load_box)(Thread*, const Box*);
  int64_t (*store_box)(Thread*, const Box*);
  int64_t (*gather)(Thread*, const Scatter*);
  int64_t (*scatter)(Thread*, const Scatter*);
  int64_t (*fault)(Thread*, Fault, int64_t site, int64_t origin, int64_t address);
  int64_t (*poll)(Thread*);
  int64_t (*print)(Thread*, int64_t site, const int64_t* tiles, int64_t count);
  int64_t (*sort)(Thread*, uint64_t* keys, int64_t rows, int64_t columns, int64_t least);
};

class Job;

struct Thread {
  Services services;
  int64_t program[3];
  int64_t grid[3];
  // Loops subtract their work from this, and call `poll` once it is negative.
  int64_t patience;
  // A program that stores this much adds up to more than the caches hold, and may bypass them.
  int64_t streamed_bytes;

  // Kernels read nothing below.
  const NaiadArgument* arguments;
  Job* job;
  bool launched_here;  // Whether this is the thread that asked for the launch.
};

// Runs one program. Gives nonzero if it stopped early.
using Program = int64_t (*)(const NaiadArgument*, Thread*, char* arena);

}  // namespace naiad
