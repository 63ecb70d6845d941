#pragma once

// What the stand-in driver and a kernel that was compiled for the host know of each other.

namespace stand_in {

// A module's symbol `stand_in_thread`. The driver fills it in before it starts a thread.
struct Thread {
  struct {
    unsigned x;
  } block, thread;
  void* shared_memory;
  void (*barrier)();
  unsigned long long (*exchange)(unsigned long long bits, int mask);
};

// The symbol `stand_in_NAME` for each kernel. Every parameter is a pointer or a 64-bit integer.
struct Function {
  void (*run)(const unsigned long long* parameters);
  int parameter_count;
  const bool* is_pointer;
  int max_threads;
};

}  // namespace stand_in
