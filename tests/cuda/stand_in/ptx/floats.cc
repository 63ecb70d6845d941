// Arithmetic in float32 and float64. What a GPU approximates to within a few units in the last
// place is rounded correctly here.

#include <algorithm>

#include "tests/cuda/stand_in/ptx/instructions.h"
#include "tests/cuda/stand_in/ptx/rounding.h"
#include "tests/cuda/stand_in/ptx/warp.h"

namespace stand_in::ptx {
namespace {

// A number beats NaN, and +0 is greater than -0.
template <bool kMax, typename T>
T Extreme(T a, T b) {
  const bool a_is_less = a < b || (a == b && std::copysign(T{1}, a) < 0);
  return std::isnan(a) ? b : std::isnan(b) ? a : a_is_less == kMax ? b : a;
}

template <typename Operation, typename T, typename... Args>
T Calculate(Args... args) {
  return Canonical(static_cast<T>(Operation()(args...)));
}

template <size_t kArity, typename Operation>
Handler HandlerFor(Type type) {
  return ForFloat(type, []<typename T>(T) -> Handler {
    if constexpr (kArity == 1) return EachLane<Calculate<Operation, T, T>>;
    if constexpr (kArity == 2) return EachLane<Calculate<Operation, T, T, T>>;
    if constexpr (kArity == 3) return EachLane<Calculate<Operation, T, T, T, T>>;
  });
}

struct Form {
  std::string_view opcode;
  size_t arity;
  Handler (*handler)(Type);
};

template <size_t kArity, typename Operation>
constexpr Form FormOf(std::string_view opcode, Operation) {
  return {opcode, kArity, HandlerFor<kArity, Operation>};
}

// These only move the sign, and so keep a NaN's other bits.
template <typename T>
T CopySign(T sign, T magnitude) {
  return std::copysign(magnitude, sign);
}

template <typename T>
T Magnitude(T a) {
  return std::abs(a);
}

const Form kForms[] = {
    FormOf<2>("add", std::plus()),
    FormOf<2>("sub", std::minus()),
    FormOf<2>("mul", std::multiplies()),
    FormOf<2>("div", std::divides()),
    FormOf<3>("fma", [](auto a, auto b, auto c) { return std::fma(a, b, c); }),
    FormOf<2>("min", [](auto a, auto b) { return Extreme<false>(a, b); }),
    FormOf<2>("max", [](auto a, auto b) { return Extreme<true>(a, b); }),
    FormOf<1>("neg", std::negate()),
    FormOf<1>("rcp", [](auto a) { return 1 / a; }),
    FormOf<1>("sqrt", [](auto a) { return std::sqrt(a); }),
    FormOf<1>("rsqrt", [](auto a) { return 1 / std::sqrt(double{a}); }),
    FormOf<1>("ex2", [](auto a) { return std::exp2(a); }),
    FormOf<1>("lg2", [](auto a) { return std::log2(a); }),
    FormOf<1>("sin", [](auto a) { return std::sin(a); }),
    FormOf<1>("cos", [](auto a) { return std::cos(a); }),
    FormOf<1>("tanh", [](auto a) { return std::tanh(a); }),
    {"abs", 1,
     [](Type type) {
       return ForFloat(type, []<typename T>(T) { return EachLane<Magnitude<T>>; });
     }},
    {"copysign", 2,
     [](Type type) { return ForFloat(type, []<typename T>(T) { return EachLane<CopySign<T>>; }); }},
};

template <typename T>
T Keep(T bits, T mask) {
  return bits & mask;
}

// Two kinds of approximation are far coarser than their type: tanh has 11 bits, and those in
// float64 have only their upper word.
Register Coarsen(Decoder& decoder, Type type, Register value) {
  if (!type.wide() && decoder.opcode() != "tanh") return value;
  return decoder.Apply(ForWidth(type, []<typename T>(T) { return EachLane<Keep<T>>; }), type,
                       {value, decoder.Constant(~0ULL << (type.wide() ? 32 : 12), type)});
}

}  // namespace

bool DecodeFloat(Decoder& decoder) {
  const Form* form = std::ranges::find(kForms, decoder.opcode(), &Form::opcode);
  if (form == std::end(kForms)) return false;
  const Type type = decoder.TakeType();
  const bool flushes = decoder.Take("ftz");
  std::vector<Register> sources = decoder.ReadSources(type, form->arity);
  if (flushes) {
    for (Register& source : sources) source = FlushSubnormals(decoder, type, source);
  }
  Register result =
      WithRounding(decoder, [&] { return decoder.Apply(form->handler(type), type, sources); });
  if (!decoder.TakeOneOf({"approx", "full"}).empty()) result = Coarsen(decoder, type, result);
  if (flushes) result = FlushSubnormals(decoder, type, result);
  if (decoder.Take("sat")) result = ClampToUnit(decoder, type, result);
  decoder.Assign(type, result);
  return true;
}

}  // namespace stand_in::ptx
