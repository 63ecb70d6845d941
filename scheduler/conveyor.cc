#include "scheduler/conveyor.h"

#include "support/error.h"
#include "support/parallel.h"

namespace tunesmith {

using Purpose = Experiment::Purpose;

void Conveyor::Start(std::vector<Order> orders) {
  std::vector<Built> batch;
  for (Order& order : orders) batch.push_back({std::move(order)});
  ForEachInParallel(batch.size(), context_.build_threads, [&](size_t index) {
    Built& built = batch[index];
    try {
      built.code = built.order.tuner->Build(built.order.experiment.schedule);
    } catch (const std::logic_error& error) {
      built.error = error.what();
    }
    // Spills only make a kernel slow, so a workload's first record may have them.
    const int64_t spilled = built.code ? built.code->kernel.spilled_bytes : 0;
    if (spilled > 0 && built.order.experiment.purpose == Purpose::kTrial) {
      built.code.reset();
      built.error = fmt::format("it spills {} bytes of registers", spilled);
    }
  });
  // Another attempt at a first record jumps the queue, so that a hopeless run ends early.
  ptrdiff_t urgent = 0;
  for (Built& built : batch) {
    if (!built.code) {
      ended_.push_back({std::move(built.order), "", {Outcome::kNotBuilt, built.error}});
    } else if (built.order.experiment.purpose == Purpose::kAnchor) {
      waiting_.insert(waiting_.begin() + urgent++, std::move(built));
    } else {
      waiting_.push_back(std::move(built));
    }
  }
  Feed();
}

// A job is made only now, so that it knows the latest winner.
void Conveyor::Feed() {
  while (!waiting_.empty() && submitted_.size() < context_.measurer.Capacity()) {
    auto [order, code, error] = std::move(waiting_.front());
    waiting_.pop_front();
    if (std::optional<Job> job = order.tuner->MakeJob(order.experiment, std::move(*code))) {
      context_.measurer.Submit(next_id_, std::move(*job));
      submitted_.emplace(next_id_++, std::move(order));
    } else {
      order.tuner->Abandon(order.experiment);
    }
  }
}

void Conveyor::Advance() {
  Feed();
  if (ended_.empty() && !submitted_.empty()) {
    for (Measurer::Result& result : context_.measurer.Collect()) {
      ended_.push_back({std::move(submitted_.at(result.job)), std::move(result.device),
                        std::move(result.measurement)});
      submitted_.erase(result.job);
    }
  }

  std::vector<Trial> trials;
  for (const auto& [order, device, measurement] : ended_) {
    // An anchor's own ratio is one by definition, so its first measurement is a confirmation.
    trials.push_back(
        {.id = NewId(),
         .key = order.tuner->key(),
         .device = device,
         .schedule = order.experiment.schedule,
         .anchor = order.experiment.anchor,
         .timing = order.experiment.purpose == Purpose::kTrial ? Timing::kBrief : Timing::kLong,
         .measurement = measurement,
         .estimate = order.tuner->space()->EstimateCycles(order.experiment.schedule)});
  }
  context_.store.Add(trials);
  for (size_t index = 0; index < trials.size(); ++index) {
    const Order& order = ended_[index].order;
    order.tuner->Conclude(order.experiment, trials[index]);
    if (context_.on_stored) context_.on_stored(trials[index]);
  }
  ended_.clear();
}

void Conveyor::AbandonOptional() {
  std::erase_if(waiting_, [](const Built& built) {
    const auto& [tuner, experiment] = built.order;
    if (experiment.required()) return false;
    tuner->Abandon(experiment);
    return true;
  });
}

}  // namespace tunesmith
