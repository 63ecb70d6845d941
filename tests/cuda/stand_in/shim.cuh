// Comes before a kernel's source, and gives its CUDA words a meaning on the host.

#include "module.h"

extern "C" {
[[gnu::visibility("default")]] stand_in::Thread stand_in_thread;
}

#define __global__
#define __device__
#define __shared__
#define __launch_bounds__(threads, blocks)
#define blockIdx stand_in_thread.block
#define threadIdx stand_in_thread.thread
#define __syncthreads stand_in_thread.barrier
#define memcpy __builtin_memcpy

// Turns the declaration of the shared array into that of a function which returns it.
#define shared (&SharedMemory())
#define STAND_IN_SHARED_MEMORY \
  Vector<float, 4> shared[] { return *(Vector<float, 4>(*)[])stand_in_thread.shared_memory; }

#define STAND_IN_MATH(name, ...)                  \
  extern "C" float name##f(float, ##__VA_ARGS__); \
  extern "C" double name(double, ##__VA_ARGS__);
STAND_IN_MATH(fabs)
STAND_IN_MATH(sqrt)
STAND_IN_MATH(floor)
STAND_IN_MATH(rint)
STAND_IN_MATH(exp)
STAND_IN_MATH(log)
STAND_IN_MATH(tanh)
STAND_IN_MATH(erf)
extern "C" float powf(float, float), fmaf(float, float, float);
extern "C" double pow(double, double), fma(double, double, double);

template <typename T>
T __shfl_xor_sync(unsigned members, T value, int mask) {
  if (members != 0xffffffffu) __builtin_trap();
  unsigned long long bits = 0;
  memcpy(&bits, &value, sizeof(value));
  bits = stand_in_thread.exchange(bits, mask);
  memcpy(&value, &bits, sizeof(value));
  return value;
}

template <typename T>
constexpr bool kIsPointer = false;
template <typename T>
constexpr bool kIsPointer<T*> = true;

template <auto kKernel>
struct Caller;

template <typename... Parameters, void (*kKernel)(Parameters...)>
struct Caller<kKernel> {
  static constexpr bool kPointers[] = {kIsPointer<Parameters>...};

  // Within braces, arguments are evaluated in order.
  explicit Caller(Parameters... parameters) { kKernel(parameters...); }
  static void Run(const unsigned long long* words) { Caller{(Parameters)*words++...}; }
};

#define STAND_IN_EXPORT(name, threads)                                                   \
  extern "C" [[gnu::visibility("default")]] const stand_in::Function stand_in_##name = { \
      Caller<name>::Run, sizeof(Caller<name>::kPointers), Caller<name>::kPointers, threads};
