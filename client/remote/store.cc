#include "client/remote/store.h"

#include <tunesmith/v1/tuning.pb.h>

#include "proto/convert.h"
#include "tunedb/ranking.h"

namespace tunesmith {
namespace {

class RemoteStore final : public Store {
 public:
  explicit RemoteStore(Connection& server) : server_(server) {}

  void Add(const std::vector<Trial>& trials) override {
    SendAll<v1::AddTrialsResponse>(trials, v1::AddTrialsRequest(),
                                   &v1::AddTrialsRequest::add_trials);
  }

  std::vector<Trial> Trials(const Key& key) override {
    v1::ListTrialsRequest request;
    *request.add_keys() = ToProto(key);
    return List(request);
  }

  std::vector<std::vector<Record>> Lookup(const std::vector<Key>& keys,
                                          Neighbours neighbours) override {
    v1::LookupRequest request;
    for (const Key& key : keys) *request.add_keys() = ToProto(key);
    request.set_always_nearest(neighbours == Neighbours::kAlways);
    const auto response = Ask<v1::LookupResponse>(request);
    if (response.matches_size() != keys.size())
      Reject(Code::kInvalidArgument, "it does not have a match for each key");
    std::vector<std::vector<Record>> found(keys.size());
    for (int index = 0; index < keys.size(); ++index) {
      for (const v1::Record& record : response.matches(index).records())
        found[index].push_back(FromProto(record, keys[index]));
    }
    return found;
  }

  std::vector<Trial> Faults(const std::vector<Key>& keys) override {
    v1::ListTrialsRequest request;
    for (const Key& key : keys) *request.add_keys() = ToProto(key);
    request.set_only_faults(true);
    std::vector<Trial> faults = List(request);
    // A server that does not know the field sends every trial.
    std::erase_if(faults, [](const Trial& trial) { return !Disqualifies(trial); });
    return faults;
  }

  std::vector<Platform> Platforms(const std::string& target,
                                  const std::vector<std::string>& workloads) override {
    v1::ListPlatformsRequest request;
    request.set_target(target);
    for (const std::string& workload : workloads) request.add_workloads(workload);
    const auto response = Ask<v1::ListPlatformsResponse>(request);
    std::vector<Platform> platforms;
    for (const auto& platform : response.platforms())
      platforms.push_back({platform.target(), platform.threads()});
    return platforms;
  }

  SummaryPage Summaries(int64_t cursor) override {
    v1::ListKeysRequest request;
    request.set_cursor(cursor);
    const auto response = Ask<v1::ListKeysResponse>(request);
    SummaryPage page{.next = response.next_cursor()};
    for (const auto& message : response.summaries()) {
      KeySummary summary{FromProto(message.key()), message.trials()};
      if (message.has_winner()) summary.winner = FromProto(message.winner(), summary.key);
      page.summaries.push_back(std::move(summary));
    }
    return page;
  }

  void AddMisses(const std::string& build, const std::vector<Miss>& misses) override {
    v1::AddMissesRequest request;
    request.set_build_id(build);
    SendAll<v1::AddMissesResponse>(misses, request, &v1::AddMissesRequest::add_misses);
  }

  std::vector<Miss> Misses() override {
    const auto response = Ask<v1::ListMissesResponse>(v1::ListMissesRequest());
    std::vector<Miss> misses;
    for (const v1::Miss& miss : response.misses()) misses.push_back(FromProto(miss));
    return misses;
  }

  void MarkMisses(const std::vector<MissMark>& marks) override {
    // With none, it still finds out whether the token may tune.
    if (marks.empty()) Ask<v1::MarkMissesResponse>(v1::MarkMissesRequest());
    SendAll<v1::MarkMissesResponse>(marks, v1::MarkMissesRequest(),
                                    &v1::MarkMissesRequest::add_marks);
  }

 private:
  // In several requests like `empty`, if one would be too large.
  template <typename Response, typename Item, typename Request, typename Add>
  void SendAll(const std::vector<Item>& items, const Request& empty, Add add) {
    constexpr size_t kLeastBytesOfAnItem = 256;  // A server limits their number too.
    Request request = empty;
    size_t bytes = 0;
    for (const Item& item : items) {
      bytes += std::max((*(request.*add)() = ToProto(item)).ByteSizeLong(), kLeastBytesOfAnItem);
      if (bytes < kChunkBytes && &item != &items.back()) continue;
      Ask<Response>(std::exchange(request, empty));
      bytes = 0;
    }
  }

  template <typename Response>
  Response Ask(const Message& request) {
    Response response;
    server_.Ask(request, response);
    return response;
  }

  std::vector<Trial> List(const v1::ListTrialsRequest& request) {
    std::vector<Trial> trials;
    server_.Persist([&] {
      trials.clear();
      const std::unique_ptr<Rpc> rpc = server_.Open(request);
      for (v1::ListTrialsResponse response; rpc->Read(response);) {
        for (const v1::Trial& trial : response.trials()) {
          // As in a file, a trial that this version cannot read counts for nothing.
          if (v1::Outcome_IsValid(trial.measurement().outcome()) &&
              v1::Timing_IsValid(trial.timing()))
            trials.push_back(FromProto(trial));
        }
      }
    });
    return trials;
  }

  Connection& server_;
};

}  // namespace

std::unique_ptr<Store> MakeRemoteStore(Connection& server) {
  return std::make_unique<RemoteStore>(server);
}

}  // namespace tunesmith
