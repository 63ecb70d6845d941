#include "tests/cuda/stand_in/ptx/rounding.h"

#include <cfenv>

#include "tests/cuda/stand_in/ptx/warp.h"

namespace stand_in::ptx {
namespace {

template <typename T>
T Flush(T x) {
  return std::abs(x) < std::numeric_limits<T>::min() ? std::copysign(T{0}, x) : x;
}

template <typename T>
T Clamp(T x) {
  return x > 1 ? 1 : x > 0 ? x : 0;
}

void SetRounding(Warp&, const Instruction& instruction) {
  std::fesetround(static_cast<int>(instruction.immediate));
}

}  // namespace

Register FlushSubnormals(Decoder& decoder, Type type, Register value) {
  return decoder.Apply(ForFloat(type, []<typename T>(T) { return EachLane<Flush<T>>; }), type,
                       {value});
}

Register ClampToUnit(Decoder& decoder, Type type, Register value) {
  return decoder.Apply(ForFloat(type, []<typename T>(T) { return EachLane<Clamp<T>>; }), type,
                       {value});
}

Register WithRounding(Decoder& decoder, const std::function<Register()>& emit) {
  const std::string_view mode = decoder.TakeOneOf({"rn", "rz", "rm", "rp"});
  if (mode.empty() || mode == "rn") return emit();
  decoder.Emit(SetRounding, {}).immediate = mode == "rz"   ? FE_TOWARDZERO
                                            : mode == "rm" ? FE_DOWNWARD
                                                           : FE_UPWARD;
  const Register result = emit();
  decoder.Emit(SetRounding, {}).immediate = FE_TONEAREST;
  return result;
}

}  // namespace stand_in::ptx
