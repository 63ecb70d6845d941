#pragma once

#include "tests/cuda/stand_in/ptx/builder.h"

namespace stand_in::ptx {

// The families of instructions. Each returns false, and takes nothing, if the opcode is not its
// own.
bool DecodeMove(Decoder& decoder);
bool DecodeConversion(Decoder& decoder);
bool DecodeAccess(Decoder& decoder);
bool DecodeCollective(Decoder& decoder);
bool DecodeMatrix(Decoder& decoder);
bool DecodeFloat(Decoder& decoder);
bool DecodeInteger(Decoder& decoder);

}  // namespace stand_in::ptx
