#include "client/tuning/deputy.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "client/output/progress.h"
#include "client/tuning/station.h"
#include "client/tuning/summary.h"
#include "scheduler/misses.h"

namespace tunesmith {

// Both ends are one program, so a message is a plain list of fields.
#define TUNESMITH_FIELDS(Type, ...)                                         \
  static void to_json(Json& json, const Type& value) {                      \
    const auto& [__VA_ARGS__] = value;                                      \
    json = std::tie(__VA_ARGS__);                                           \
  }                                                                         \
  static void from_json(const Json& json, Type& value) {                    \
    auto& [__VA_ARGS__] = value;                                            \
    size_t at = 0;                                                          \
    std::apply([&](auto&... field) { (json.at(at++).get_to(field), ...); }, \
               std::tie(__VA_ARGS__));                                      \
  }

TUNESMITH_FIELDS(Key, workload, target, threads)
TUNESMITH_FIELDS(Miss, key, model, flops, builds, asked_at, weight_bytes, state, cause)
TUNESMITH_FIELDS(Platform, target, threads)
TUNESMITH_FIELDS(Hardware, target, threads, processor)
TUNESMITH_FIELDS(Placement, platform, hardware)
TUNESMITH_FIELDS(Address, host, port)
TUNESMITH_FIELDS(ServerAccess, address, tls, certificates, token, wait, first_wait)

namespace {

// CBOR takes text that is not UTF-8.
bool Send(Channel& channel, const Json& message) {
  std::string bytes;
  Json::to_cbor(message, bytes);
  return channel.Send(bytes);
}

std::optional<Json> Receive(Channel& channel) {
  const std::optional<std::string> bytes = channel.Receive(HUGE_VAL);
  return bytes ? std::optional(Json::from_cbor(*bytes)) : std::nullopt;
}

Json RequestFor(const DatabaseOptions& database, const MissRound& round) {
  const auto& [budget, seed, strategy] = round.search;
  return {{"file", database.file.path().string()},
          {"server", database.server ? Json(*database.server) : Json()},
          {"placement", round.placement},
          {"urgency", round.urgency},
          {"trials", budget.trials},
          {"seconds", budget.seconds ? Json(*budget.seconds) : Json()},
          {"early_stop", budget.early_stop},
          {"seed", seed},
          {"strategy", strategy},
          {"misses", round.misses}};
}

Json TuneRound(const Json& request, Channel& parent) {
  DatabaseOptions database{.file = {request["file"].get<std::string>()}};
  if (!request["server"].is_null()) database.server = request["server"].get<ServerAccess>();
  SearchOptions search{{.trials = request["trials"], .early_stop = request["early_stop"]},
                       request["seed"],
                       request["strategy"]};
  if (!request["seconds"].is_null()) search.budget.seconds = request["seconds"].get<double>();

  const MissedModels models(request["misses"].get<std::vector<Miss>>());
  Station station(database, request["placement"].get<Placement>(),
                  request["urgency"].get<Urgency>());
  if (models.portfolios().empty()) {
    ExpectWorking(station.TakeHardware(), station.target());
    return {};
  }
  const TuningContext context = station.Begin(search, models.portfolios());
  Progress progress(search.budget.trials, search.budget.seconds, Describe(station.target()));
  const TuningResult result = TuneWorkloads(models.portfolios(), Worth::kSeconds, context,
                                            search.budget, [&](const TuningProgress& now) {
                                              Send(parent, Json::object());
                                              progress.Update(now.total_trials, now.confirming);
                                            });
  Json fields = ResultFields(result, station.target());
  // Each has a trial for its first record, whatever the time.
  fields["searched"] =
      result.ending != Ending::kTime || result.total_trials >= 2 * std::ssize(request["misses"]);
  return fields;
}

Json Answer(const Json& request, Channel& parent) try {
  if (request.contains("misses")) return {{"result", TuneRound(request, parent)}};
  return {{"result", CostOf(request["miss"].get<Miss>())}};
} catch (const UserError& error) {
  return {{"status", error.status()}, {"error", error.what()}};
} catch (const std::exception& error) {
  return {{"status", Status::kInternal},
          {"error", fmt::format("internal error: {}", error.what())}};
}

}  // namespace

int ServeAsDeputy() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  Channel parent{Descriptor(STDIN_FILENO)};
  while (const std::optional<Json> request = Receive(parent))
    Send(parent, Answer(*request, parent));
  return 0;
}

double Deputy::CostOf(const Miss& miss) {
  const auto ask = [&] { return Ask({{"miss", miss}}, {10, int64_t{1} << 30}).get<double>(); };
  try {
    return ask();
  } catch (const UserError& error) {
    // A deputy can also die of what is no fault of the miss.
    if (process_ || error.status() == Status::kInterrupted) throw;
    return ask();
  }
}

Json Deputy::Tune(const DatabaseOptions& database, const MissRound& round) {
  return Ask(RequestFor(database, round), {600, int64_t{4} << 30});
}

Json Deputy::Ask(const Json& request, const Limits& limits) {
  limits_ = limits;
  // That is this very program, also after an upgrade has replaced its file.
  if (!process_)
    process_.emplace(
        std::vector<std::string>{"/proc/self/exe", kDeputyFlag}, [this] { ExpectWithinLimits(); },
        true);
  std::optional<Json> message;
  try {
    cpu_seconds_at_progress_ = process_->CpuSeconds();
    Send(process_->channel(), request);
    while ((message = Receive(process_->channel())) && message->empty())
      cpu_seconds_at_progress_ = process_->CpuSeconds();
    if (!message) Fail(Status::kInternal, "the compiler died: {}", process_->Stop().description);
  } catch (...) {
    process_.reset();
    throw;
  }
  if (message->contains("result")) return message->at("result");
  throw UserError(message->at("status").get<Status>(), message->at("error").get<std::string>());
}

void Deputy::ExpectWithinLimits() const {
  ThrowIfInterrupted();
  if (process_->CpuSeconds() - cpu_seconds_at_progress_ > limits_.cpu_seconds)
    Refuse("the compiler took over {} s of a processor's time for one step", limits_.cpu_seconds);
  if (process_->ResidentBytes() > limits_.bytes)
    Refuse("the compiler took over {} GiB of memory", limits_.bytes >> 30);
}

}  // namespace tunesmith
