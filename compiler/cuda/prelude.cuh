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

inline __device__ float from_f16(unsigned short x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
  return wide;
}

inline __device__ unsigned short to_f16(float x) {
  unsigned short half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
  return half;
}

inline __device__ float from_bf16(unsigned short x) { return bitcast<float>((unsigned)x << 16); }

inline __device__ Vector<bool, 1> arrive(unsigned* counter, unsigned count) {
  unsigned earlier;
  asm volatile("membar.gl; atom.global.inc.u32 %0, [%1], %2; membar.gl;"
               : "=r"(earlier)
               : "l"(__cvta_generic_to_global(counter)), "r"(count - 1)
               : "memory");
  return {earlier == count - 1};
}

template <int kCount, bool kTransposed>
__device__ Vector<unsigned, kCount> load_matrices(const void* row);

#define LOAD_MATRICES(count, transposed, instruction, ...)                                      \
  template <>                                                                                   \
  inline __device__ Vector<unsigned, count> load_matrices<count, transposed>(const void* row) { \
    Vector<unsigned, count> m;                                                                  \
    asm volatile("ldmatrix.sync.aligned.m8n8.x" #count instruction                              \
                 : __VA_ARGS__                                                                  \
                 : "r"((unsigned)__cvta_generic_to_shared(row))                                 \
                 : "memory");                                                                   \
    return m;                                                                                   \
  }
#define LOAD_EITHER_WAY(count, operands, ...)                       \
  LOAD_MATRICES(count, false, ".shared.b16 " operands, __VA_ARGS__) \
  LOAD_MATRICES(count, true, ".trans.shared.b16 " operands, __VA_ARGS__)
LOAD_EITHER_WAY(1, "{%0}, [%1];", "=r"(m.lane[0]))
LOAD_EITHER_WAY(2, "{%0, %1}, [%2];", "=r"(m.lane[0]), "=r"(m.lane[1]))
LOAD_EITHER_WAY(4, "{%0, %1, %2, %3}, [%4];", "=r"(m.lane[0]), "=r"(m.lane[1]), "=r"(m.lane[2]),
                "=r"(m.lane[3]))

#define MMA(a, b, Sum, instructions, sum)                                                     \
  inline __device__ Vector<Sum, 4> mma_##a##_##b(Sum c0, Sum c1, Sum c2, Sum c3, unsigned a0, \
                                                 unsigned a1, unsigned a2, unsigned a3,       \
                                                 unsigned b0, unsigned b1) {                  \
    asm volatile(instructions                                                                 \
                 : sum(c0), sum(c1), sum(c2), sum(c3)                                         \
                 : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));                     \
    return {c0, c1, c2, c3};                                                                  \
  }
#define STEP(shape, types, c, a, b) \
  "mma.sync.aligned." shape ".row.col." types " {" c "}, {" a "}, {" b "}, {" c "};"
#define WHOLE(shape, types) STEP(shape, types, "%0, %1, %2, %3", "%4, %5, %6, %7", "%8, %9")

#if __CUDA_ARCH__ >= 800

#define BYTE_STEPS(types) WHOLE("m16n8k32", types)
MMA(f16, f16, float, WHOLE("m16n8k16", "f32.f16.f16.f32"), "+f")
MMA(bf16, bf16, float, WHOLE("m16n8k16", "f32.bf16.bf16.f32"), "+f")
MMA(tf32, tf32, float, WHOLE("m16n8k8", "f32.tf32.tf32.f32"), "+f")

inline __device__ unsigned short to_bf16(float x) {
  unsigned short half;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half) : "f"(x));
  return half;
}

// Only copies of 16 bytes can go past the first cache.
template <int kBytes>
__device__ void copy_async(void* to, const void* from, bool inside) {
  const unsigned place = __cvta_generic_to_shared(to);
  const int bytes = inside ? kBytes : 0;
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(place), "l"(from), "r"(bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(place), "l"(from),
                 "r"(bytes), "n"(kBytes)
                 : "memory");
  }
}

template <int kPending>
__device__ void await_writes() {
  asm volatile("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

#else  // Turing has smaller tensor cores, which take a product in parts, and no copies of its own.

#define QUARTERS(types, upper, lower, b) \
  STEP("m8n8k16", types, "%0, %1", upper, b) STEP("m8n8k16", types, "%2, %3", lower, b)
#define BYTE_STEPS(types) QUARTERS(types, "%4", "%5", "%8") QUARTERS(types, "%6", "%7", "%9")
#define HALF_STEP(a, b) STEP("m16n8k8", "f32.f16.f16.f32", "%0, %1, %2, %3", a, b)
MMA(f16, f16, float, HALF_STEP("%4, %5", "%8") HALF_STEP("%6, %7", "%9"), "+f")

inline __device__ unsigned short to_bf16(float x) {
  const unsigned bits = bitcast<unsigned>(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

template <int kBytes>
__device__ void copy_async(void* to, const void* from, bool inside) {
  typedef Vector<unsigned, kBytes / 4> Words;
  *(Words*)to = inside ? *(const Words*)from : Words{};
}

template <int kPending>
__device__ void await_writes() {}

#endif

#define BYTE_PRODUCTS(a, b, wide_a, wide_b)                                         \
  MMA(a, b, int, BYTE_STEPS("s32." #a "." #b ".s32"), "+r")                         \
  inline __device__ int dot_##a##_##b(int sum, unsigned x, unsigned y) {            \
    asm("dp4a." wide_a "." wide_b " %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(y)); \
    return sum;                                                                     \
  }
BYTE_PRODUCTS(u8, u8, "u32", "u32")
BYTE_PRODUCTS(u8, s8, "u32", "s32")
BYTE_PRODUCTS(s8, u8, "s32", "u32")
BYTE_PRODUCTS(s8, s8, "s32", "s32")
