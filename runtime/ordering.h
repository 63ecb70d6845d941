#pragma once

#include "runtime/routines.h"

namespace tunesmith::runtime {

// The routines that sort. routines.h describes them.
void TopK(const RoutineCall& call);
void Unique(const RoutineCall& call);
void NonMaxSuppression(const RoutineCall& call);

// Calls `visit` with a zero of the type that an Element names.
template <typename Visitor>
void WithElement(int64_t element, Visitor visit) {
  switch (static_cast<Element>(element)) {
    case Element::kF32: return visit(float{});
    case Element::kF64: return visit(double{});
    case Element::kI64: return visit(int64_t{});
    case Element::kU64: return visit(uint64_t{});
  }
}

}  // namespace tunesmith::runtime
