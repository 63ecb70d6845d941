#pragma once

#include <string>
#include <vector>

#include "compiler/graph/graph.h"

namespace tunesmith {

// Inputs that a session keeps from call to call, and that are equally long. Each lies in memory as
// if its length were `room`, so that it can grow without moving.
struct Cache {
  struct Member {
    std::string name;
    ValueRef value;
    int axis = 0;  // That of its length.
  };

  std::vector<Member> members;
  Expr length;       // An open size: what it holds when a call starts.
  Expr next_length;  // A variable, which the graph finds.
  Expr room;         // Another, which the plan makes at least `longest`.
  Expr longest;      // The most that the call may leave in it.
};

}  // namespace tunesmith
