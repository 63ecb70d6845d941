#pragma once

#include "compiler/forms/parts.h"
#include "compiler/loops/inline.h"
#include "compiler/tiles/program.h"

namespace tunesmith {

// A program for a part of a workload, within the program of the whole.
class Subprogram {
 public:
  // Takes over its packings, and gives it scratch for each of `workers`.
  Subprogram(ProgramBuilder& whole, const Part& part, Program program, int workers = 1);

  // Writes all of it, at the top of the whole's kernel. `buffers` has one for each of the whole's
  // operands.
  void Run(const std::vector<Placement>& buffers) const;

  // The circumstances of a run by one thread, or on a GPU by one block.
  struct Site {
    std::vector<Placement> buffers;
    Bindings sizes;
    Expr worker = 0;
    Expr thread;
  };
  // Its preparation serves all the runs that follow with the same second factors.
  void PrepareAt(const Site& site) const;
  void RunAt(const Site& site) const;

 private:
  Inlining InliningAt(const Site& site, bool nested) const;

  LoopBuilder& loops_;
  std::vector<int> operands_;
  Program program_;
  Expr scratch_bytes_;            // Of one worker.
  std::vector<int> own_buffers_;  // In the whole, for those that follow its arguments.
};

}  // namespace tunesmith
