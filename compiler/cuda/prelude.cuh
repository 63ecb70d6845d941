// What every generated kernel starts with. The functions follow compiler/expr/scalar.h where C++
// would leave the result undefined.

typedef unsigned long long u64;

template <typename T, int kLanes>
struct alignas(sizeof(T) * kLanes) Vector {
  T lane[kLanes];
};

extern __shared__ Vector<float, 4> shared[];

template <typename To, typename From>
__device__ To bitcast(From from) {
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

template <typename T>
__device__ T exchange(T value, int mask) {
  return (T)__shfl_xor_sync(0xffffffffu, +value, mask);
}

template <typename T>
__device__ T divide(T a, T b) {
  return b == 0 ? 0 : (T)-1 < 1 && b == (T)-1 ? (T)(0 - (u64)a) : (T)(a / b);
}

template <typename T>
__device__ T modulo(T a, T b) {
  return b == 0 || ((T)-1 < 1 && b == (T)-1) ? 0 : (T)(a % b);
}

template <typename T>
__device__ long long saturate_signed(T x) {
  if (x != x) return 0;
  if (x >= (T)0x1p63) return 0x7fffffffffffffffll;
  return x <= (T)-0x1p63 ? -0x7fffffffffffffffll - 1 : (long long)x;
}

template <typename T>
__device__ u64 saturate_unsigned(T x) {
  return x >= (T)0x1p64 ? ~0ull : x >= 0 ? (u64)x : 0;
}
