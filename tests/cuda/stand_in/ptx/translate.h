#pragma once

#include "tests/cuda/stand_in/ptx/program.h"
#include "tests/cuda/stand_in/ptx/syntax.h"

namespace stand_in::ptx {

// Throws Unsupported, with the text of any instruction that is unknown or that the target lacks.
Program Translate(const Module& module, const Function& entry);

}  // namespace stand_in::ptx
