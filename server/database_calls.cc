#include <tunesmith/v1/tuning.pb.h>

#include "proto/convert.h"
#include "proto/fields.h"
#include "server/calls.h"

namespace tunesmith::calls {
namespace {

constexpr int kMaxItems = 10'000;
constexpr int kTrialsInAResponse = 256;
constexpr size_t kMaxMissBytes = 64 << 10;

template <typename Item>
auto AllFromProto(std::string_view what, const google::protobuf::RepeatedPtrField<Item>& items) {
  if (items.size() > kMaxItems) {
    Reject(Code::kResourceExhausted, "a request may hold {} {}, and this holds {}", kMaxItems, what,
           items.size());
  }
  std::vector<decltype(FromProto(items[0]))> converted;
  for (const Item& item : items) converted.push_back(FromProto(item));
  return converted;
}

}  // namespace

void Lookup(Hub& hub, Caller& caller) {
  const auto request = caller.Expect<v1::LookupRequest>();
  const std::vector<Key> keys = AllFromProto("keys", request.keys());
  const Neighbours neighbours =
      request.always_nearest() ? Neighbours::kAlways : Neighbours::kOnMiss;
  const auto found = hub.store.With([&](Store& store) { return store.Lookup(keys, neighbours); });
  v1::LookupResponse response;
  for (size_t index = 0; index < keys.size(); ++index) {
    v1::LookupResponse::Match& match = *response.add_matches();
    for (const Record& record : found[index]) *match.add_records() = ToProto(record, keys[index]);
    ++(!found[index].empty() && found[index][0].key == keys[index] ? hub.keys_hit
                                                                   : hub.keys_missed);
  }
  caller.Write(response);
}

void ListTrials(Hub& hub, Caller& caller) {
  const auto request = caller.Expect<v1::ListTrialsRequest>();
  const std::vector<Key> keys = AllFromProto("keys", request.keys());
  v1::ListTrialsResponse response;
  const auto send = [&](const std::vector<Trial>& trials) {
    for (const Trial& trial : trials) {
      *response.add_trials() = ToProto(trial);
      if (response.trials_size() == kTrialsInAResponse) caller.Write(std::exchange(response, {}));
    }
  };
  if (request.only_faults()) {
    send(hub.store.With([&](Store& store) { return store.Faults(keys); }));
  } else {
    for (const Key& key : keys)
      send(hub.store.With([&](Store& store) { return store.Trials(key); }));
  }
  caller.Write(response);
}

void ListKeys(Hub& hub, Caller& caller) {
  const int64_t cursor = caller.Expect<v1::ListKeysRequest>().cursor();
  const SummaryPage page = hub.store.With([&](Store& store) { return store.Summaries(cursor); });
  v1::ListKeysResponse response;
  response.set_next_cursor(page.next);
  for (const auto& [key, trials, winner] : page.summaries) {
    v1::ListKeysResponse::Summary& summary = *response.add_summaries();
    *summary.mutable_key() = ToProto(key);
    summary.set_trials(trials);
    if (winner) *summary.mutable_winner() = ToProto(*winner, key);
  }
  caller.Write(response);
}

void ListPlatforms(Hub& hub, Caller& caller) {
  const auto request = caller.Expect<v1::ListPlatformsRequest>();
  InRange("the number of workloads", request.workloads_size(), 0, kMaxItems);
  const std::vector<std::string> workloads(request.workloads().begin(), request.workloads().end());
  const std::vector<Platform> platforms =
      hub.store.With([&](Store& store) { return store.Platforms(request.target(), workloads); });
  v1::ListPlatformsResponse response;
  for (const auto& [target, threads] : platforms) {
    v1::ListPlatformsResponse::Platform& platform = *response.add_platforms();
    platform.set_target(target);
    platform.set_threads(threads);
  }
  caller.Write(response);
}

void AddMisses(Hub& hub, Caller& caller) {
  const auto request = caller.Expect<v1::AddMissesRequest>();
  const std::string& build = Id("build_id", request.build_id());
  std::vector<Miss> misses = AllFromProto("misses", request.misses());
  // One that no tuner would read must not push out those that can be tuned.
  std::erase_if(misses, [](const Miss& miss) { return miss.key.workload.size() > kMaxMissBytes; });
  hub.store.With([&](Store& store) { store.AddMisses(build, misses); });
  caller.Write(v1::AddMissesResponse());
}

void ListMisses(Hub& hub, Caller& caller) {
  caller.Expect<v1::ListMissesRequest>();
  v1::ListMissesResponse response;
  for (const Miss& miss : hub.store.With([](Store& store) { return store.Misses(); }))
    *response.add_misses() = ToProto(miss);
  caller.Write(response);
}

void AddTrials(Hub& hub, Caller& caller) {
  const auto request = caller.Expect<v1::AddTrialsRequest>();
  hub.store.Add(AllFromProto("trials", request.trials()));
  hub.trials_added += request.trials_size();
  caller.Write(v1::AddTrialsResponse());
}

void MarkMisses(Hub& hub, Caller& caller) {
  const auto marks = AllFromProto("marks", caller.Expect<v1::MarkMissesRequest>().marks());
  hub.store.With([&](Store& store) { store.MarkMisses(marks); });
  caller.Write(v1::MarkMissesResponse());
}

}  // namespace tunesmith::calls
