#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/pipeline.h"
#include "support/hardware.h"
#include "support/target.h"
#include "tunedb/store.h"

// Fills in what --target and --threads leave open, from a server's workers or from records. Where
// those offer several answers, each of these makes a usage error that lists them.

namespace tunesmith {

struct TargetRequest {
  std::string spelling = "cpu";
  std::optional<int> threads;
};

// What a request means on this machine, with no records to go by.
Target LocalTarget(const TargetRequest& request);

using ListHardware = std::function<std::vector<Hardware>()>;  // Of each of a server's workers.

// The target to build some tasks for. With a server or a named target, nothing comes from this
// machine. `store` is null without a database, and `workers` is empty without a server. Nothing if
// a server has neither a worker nor a record to go by.
std::optional<Target> ChooseTarget(const TargetRequest& request,
                                   const std::vector<const Task*>& tasks, Store* store,
                                   const ListHardware& workers);

struct PlatformWish {
  std::string target;  // Canonical, "cpu:znver3", or any of a kind, "cpu".
  std::optional<int> threads;

  bool Takes(const std::string& name) const {
    return name == target || name.starts_with(target + ":");
  }
  bool names_target() const { return target.find(':') != std::string::npos; }
};

PlatformWish WishOf(const TargetRequest& request);
Passes PassesFor(const PlatformWish& wish);

Target TargetOn(const Platform& platform);

struct Placement {
  Platform platform;  // To compile for.
  Hardware hardware;  // Of the workers that measure it.
};

// Nothing if no worker fits. One that offers the named target comes before one that can merely run
// its code, and one with just enough threads before one with more.
std::optional<Placement> ChooseWorkers(const PlatformWish& wish,
                                       const std::vector<Hardware>& workers);

// A line for each kind of worker, to follow a colon.
std::string DescribeWorkers(const std::vector<Hardware>& workers);

// `recorded` is what the database has for the wish's target. With no record, a named target has one
// thread, and a kind has no answer.
std::optional<Platform> ChooseFromRecords(const PlatformWish& wish,
                                          const std::vector<Platform>& recorded);

}  // namespace tunesmith
