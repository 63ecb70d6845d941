// tune db list

#include "client/commands/commands.h"
#include "client/output/table.h"
#include "client/workspace.h"
#include "support/abridge.h"
#include "support/key_summary.h"
#include "support/text.h"

namespace tunesmith {
namespace {

struct ListOptions {
  DatabaseOptions database;
  bool missing = false;

  void Declare(Flags& flags) {
    flags.Switch("--missing", "List what builds on a server lacked, the most wanted first",
                 missing);
    database.Declare(flags);
  }
};

Json KeyFields(const Key& key) {
  return {{"key", key.workload}, {"target", key.target}, {"threads", key.threads}};
}

Report ListKeys(Store* store) {
  Json list = Json::array();
  Table table = {{"target", "threads", "trials", "ms", "workload"}};
  for (const auto& [key, trials, winner] :
       store != nullptr ? AllSummaries(*store) : std::vector<KeySummary>()) {
    Json item = KeyFields(key);
    item["trials"] = trials;
    item["schedule"] = winner ? Json(ToString(winner->schedule)) : Json();
    item["ms"] = winner ? Json(winner->seconds * 1e3) : Json();
    list.push_back(item);
    table.push_back({Printable(key.target), std::to_string(key.threads), std::to_string(trials),
                     winner ? Milliseconds(winner->seconds) : "-",
                     Printable(BriefKey(key.workload))});
  }
  return {{{"workloads", list}}, list.empty() ? "the database is empty\n" : FormatTable(table)};
}

Report ListMisses(Store* store) {
  Json list = Json::array();
  Table table = {{"builds", "MFLOP", "target", "threads", "state", "model", "workload"}};
  for (const Miss& miss : store != nullptr ? store->Misses() : std::vector<Miss>()) {
    Json item = KeyFields(miss.key);
    item["builds"] = miss.builds;
    item["model"] = miss.model;
    item["asked_at"] = miss.asked_at;
    item["state"] = Name(miss.state);
    item["cause"] = miss.state == MissState::kFailed ? Json(miss.cause) : Json();
    list.push_back(item);
    table.push_back({std::to_string(miss.builds), fmt::format("{:.1f}", miss.flops * 1e-6),
                     Printable(miss.key.target), std::to_string(miss.key.threads),
                     std::string(Name(miss.state)), Printable(miss.model),
                     Printable(Abridged(BriefKey(miss.key.workload))) +
                         (miss.cause.empty() ? "" : " (" + Printable(miss.cause) + ")")});
  }
  return {{{"workloads", list}},
          list.empty() ? "no build is waiting for a workload to be tuned\n" : FormatTable(table)};
}

Report List(const ListOptions& options) {
  const std::unique_ptr<Connection> server = Connect(options.database.server);
  const std::unique_ptr<Store> store =
      OpenStore(options.database.file, server.get(), SqliteStore::Mode::kRead);
  return options.missing ? ListMisses(store.get()) : ListKeys(store.get());
}

}  // namespace

Action DbListCommand(Flags& flags) { return WithOptions(flags, List); }

}  // namespace tunesmith
