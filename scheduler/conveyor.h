#pragma once

#include <deque>
#include <map>
#include <vector>

#include "scheduler/workload_tuner.h"

namespace tunesmith {

// Takes experiments through the compiler, the measurer and the store, and back to their tuners.
// With a measurer that has hardware of its own, the next are built while the last are timed.
class Conveyor {
 public:
  struct Order {
    WorkloadTuner* tuner;
    Experiment experiment;
  };

  explicit Conveyor(const TuningContext& context) : context_(context) {}

  // Builds the orders, in parallel, and hands over as many as the measurer has room for.
  void Start(std::vector<Order> orders);

  // Waits for at least one experiment to end. Its tuner learns of it once it is stored.
  void Advance();

  // Takes back what has not gone to the measurer yet, unless it is required.
  void AbandonOptional();

  bool has_room() const { return size() < context_.measurer.Capacity(); }
  bool empty() const { return size() == 0; }

 private:
  struct Built {
    Order order;
    std::optional<Candidate> code;
    std::string error;
  };

  struct Ended {
    Order order;
    std::string device;
    Measurement measurement;
  };

  size_t size() const { return waiting_.size() + submitted_.size() + ended_.size(); }
  void Feed();

  const TuningContext& context_;
  std::deque<Built> waiting_;
  std::map<uint64_t, Order> submitted_;
  std::vector<Ended> ended_;
  uint64_t next_id_ = 1;
};

}  // namespace tunesmith
