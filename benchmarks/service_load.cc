// Loads a real `tune serve`, over TLS, with lookups and with SIMULATED workers: they speak the
// protocol as any worker does, but run nothing and answer at once. The stored records are made up.

#include <CLI/CLI.hpp>
#include <atomic>
#include <fstream>
#include <future>
#include <regex>
#include <thread>

#include "client/remote/measurer.h"
#include "client/remote/store.h"
#include "compiler/choose_schedules.h"
#include "compiler/jobs.h"
#include "compiler/targets.h"
#include "server/credentials.h"
#include "server/worker.h"
#include "support/arithmetic.h"
#include "support/stopwatch.h"
#include "support/subprocess.h"
#include "tunedb/sqlite_store.h"

namespace tunesmith {
namespace {

constexpr int kRecordsOfAKey = 4;
constexpr int kKeysInALookup = 50;
constexpr int kLookups = 100;
constexpr char kTarget[] = "cpu:znver3";

struct Settings {
  std::string model;
  int64_t records = 1'000'000;
  int workers = 200;
  int clients = 4;
  double seconds = 20;
};

void Ignore(const std::string&) {}

// Convolutions of 10 families on 4 platforms. No key with `stored` is one without.
Key MadeUpKey(int64_t number, bool stored = true) {
  const auto digit = [&](int base) { return std::exchange(number, number / base) % base; };
  const char* activations[] = {"relu", "tanh", "sigmoid", "erf", "abs"};
  const char* target = digit(2) == 0 ? kTarget : "cpu:icelake-server";
  const int threads = digit(2) == 0 ? 2 : 8;
  const char* activation = activations[digit(5)];
  const char* bias = digit(2) == 0 ? "add" : "mul";
  const int64_t in = 16 * (1 + digit(32));
  const int64_t out = 16 * (1 + digit(32));
  const int64_t side = 14 * (1 + number) + (stored ? 0 : 1);
  return {fmt::format("conv(f32[1,{0},{2},{2}]:nhwc, const f32[{1},{0},3,3]; strides=1,1 "
                      "dilations=1,1 pads=1,1,1,1 groups=1) {3}(%0, const f32[{1},1,1]) {4}(%1) -> "
                      "f32[1,{1},{2},{2}]:nhwc",
                      in, out, side, bias, activation),
          target, threads};
}

// Each record is a confirmed schedule of its own: `like`, with one decision changed.
void Fill(const Path& database, int64_t keys, const Schedule& like) {
  SqliteStore store(database, SqliteStore::Mode::kWrite);
  std::vector<Trial> batch;
  for (int64_t number = 0; number < keys; ++number) {
    for (int rank = 0; rank < kRecordsOfAKey; ++rank) {
      Schedule schedule = like;
      schedule.decisions.begin()->second += rank;
      batch.push_back({NewId(), MadeUpKey(number), "simulated", schedule, like, Timing::kLong,
                       Measurement{.seconds = 1e-3, .ratio = 1 - 0.1 * rank}});
    }
    if (batch.size() >= 100'000 || number + 1 == keys) store.Add(std::exchange(batch, {}));
  }
}

class Server {
 public:
  explicit Server(const Path& folder)
      : folder_(folder),
        process_({"/bin/sh", "-c", R"(cd "$0" && exec "$@" 2>log)", folder,
                  ProgramFolder() / "tune", "serve", "--listen", "127.0.0.1:0", "--tls-cert",
                  "server.crt", "--tls-key", "server.key", "--tokens", "tokens"},
                 ThrowIfInterrupted) {
    const std::regex listening(R"(listening on (\S+) )");
    std::smatch match;
    std::string log;
    for (const Stopwatch watch; !std::regex_search(log, match, listening);) {
      if (watch.Seconds() > 60) Fail(Status::kUnavailable, "the server did not start: {}", log);
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      std::getline(std::ifstream(folder / "log"), log);
    }
    address_ = match[1];
  }

  ServerAccess AccessAs(const std::string& role) const {
    return *ResolveAccess({address_, folder_ / "server.crt", folder_ / (role + ".token"), "60s"});
  }

  double PeakMegabytes() const {
    std::ifstream status(fmt::format("/proc/{}/status", process_.pid()));
    for (std::string word; status >> word && word != "VmHWM:";) {
    }
    double kibibytes = 0;
    status >> kibibytes;
    return kibibytes * 1024 / 1e6;
  }

 private:
  Path folder_;
  Subprocess process_;
  std::string address_;
};

// Each lookup has new keys, drawn from the whole database.
void TimeLookups(const Server& server, int64_t keys, bool stored) {
  Connection connection(server.AccessAs("read"), Ignore);
  const std::unique_ptr<Store> store = MakeRemoteStore(connection);
  Random random;
  std::vector<double> times;
  while (times.size() < kLookups) {
    std::vector<Key> wanted(kKeysInALookup);
    for (Key& key : wanted) key = MadeUpKey(static_cast<int64_t>(random() % keys), stored);
    const Stopwatch watch;
    const auto found = store->Lookup(wanted, Neighbours::kOnMiss);
    times.push_back(watch.Seconds() * 1e3);
    for (size_t index = 0; index < wanted.size(); ++index)
      Check((found[index].at(0).key == wanted[index]) == stored, "a lookup gave the wrong record");
  }
  fmt::print("lookup of {} workloads, {}: median {:.1f} ms, p99 {:.1f} ms, the first {:.1f} ms\n",
             kKeysInALookup, stored ? "all tuned" : "none tuned", Median(times),
             Quantile(times, 0.99), times[0]);
}

class SimulatedMeasurer final : public Measurer {
 public:
  size_t Capacity() const override { return 1; }
  void Submit(uint64_t id, Job) override { id_ = id; }
  std::vector<Result> Collect() override { return {{id_, "", {.seconds = 1e-3}}}; }
  ModelMeasurement MeasureModel(const ModelJob&) override { Bug("no model is submitted"); }

 private:
  uint64_t id_ = 0;
};

// A real job, and the trial that a client makes of its result.
struct Sample {
  Job job;
  Trial trial;
};

std::vector<Sample> SamplesOf(const Path& path) {
  const Model model = Prepare(ImportModel(path, {}));
  const Target target = ResolveTarget(kTarget);
  std::vector<Sample> samples;
  for (const Task& task : model.tasks) {
    if (!task.tunable()) continue;
    const ScheduleSpace space(task.workload, target);
    const Candidate code = BuildCandidate(space.Lower(space.fallback()), target);
    samples.push_back({{1, BuildProblem(task.workload, target, 0), code, code},
                       {.key = KeyFor(task.workload, target),
                        .schedule = space.fallback(),
                        .anchor = space.fallback()}});
  }
  if (samples.empty()) Refuse("the model has no workload to tune");
  return samples;
}

// The loop of a client that has nothing to compile. Returns how many trials were acknowledged.
int64_t RunClient(const ServerAccess& access, const Hardware& hardware,
                  const std::vector<Sample>& samples, double seconds) {
  Connection connection(access, Ignore);
  const std::unique_ptr<Measurer> measurer = MakeRemoteMeasurer(connection, hardware);
  const std::unique_ptr<Store> store = MakeRemoteStore(connection);
  int64_t submitted = 0;
  int64_t stored = 0;
  for (const Stopwatch watch;;) {
    for (; watch.Seconds() < seconds && submitted - stored < measurer->Capacity(); ++submitted)
      measurer->Submit(submitted, samples[submitted % samples.size()].job);
    if (stored == submitted) return stored;
    std::vector<Trial> trials;
    for (const auto& [job, device, measurement] : measurer->Collect()) {
      Check(measurement.outcome == Outcome::kOk, measurement.cause);
      Trial& trial = trials.emplace_back(samples[job % samples.size()].trial);
      trial.id = NewId();
      trial.device = device;
      trial.measurement = measurement;
    }
    store->Add(trials);
    stored += std::ssize(trials);
  }
}

int64_t TimeTrials(const Server& server, const Settings& settings,
                   const std::vector<Sample>& samples) {
  const Hardware hardware{kTarget, 1, kTarget};
  Connection observer(server.AccessAs("read"), Ignore);
  std::vector<std::jthread> workers(settings.workers);
  for (std::jthread& worker : workers) {
    worker = std::jthread([&](const std::stop_token& stop) {
      Work(
          server.AccessAs("worker"), {NewId(), "simulated", hardware, "simulated", Release()},
          [](const Pulse&) { return std::make_unique<SimulatedMeasurer>(); },
          [&] { return stop.stop_requested(); }, Ignore);
    });
  }
  while (ListWorkers(observer).size() < workers.size())
    std::this_thread::sleep_for(std::chrono::milliseconds(100));

  const Stopwatch watch;
  std::vector<std::future<int64_t>> clients(settings.clients);
  for (auto& client : clients) {
    client = std::async(std::launch::async, RunClient, server.AccessAs("tune"), hardware, samples,
                        settings.seconds);
  }
  int64_t trials = 0;
  for (auto& client : clients) trials += client.get();
  const double seconds = watch.Seconds();
  const auto used = std::ranges::count_if(
      ListWorkers(observer), [](const WorkerStatus& status) { return status.jobs_done > 0; });
  fmt::print(
      "{} simulated workers ({} had jobs), {} clients: {} trials in {:.1f} s, {:.0f} a second\n",
      workers.size(), used, clients.size(), trials, seconds, static_cast<double>(trials) / seconds);
  for (std::jthread& worker : workers) worker.request_stop();
  return trials;
}

void Run(const Settings& settings) {
  const TemporaryFolder folder;
  const Path database = folder.path() / "tune.db";
  const std::vector<Sample> samples = SamplesOf(settings.model);
  const int64_t keys = CeilDiv(settings.records, kRecordsOfAKey);
  Fill(database, keys, samples[0].trial.schedule);
  fmt::print("{} made-up records of {} keys, in {} MB\n", keys * kRecordsOfAKey, keys,
             file_size(database) / 1'000'000);
  std::fflush(stdout);

  WriteCredentials(folder.path(), {});
  int64_t acknowledged = 0;
  {
    const Server server(folder.path());
    for (const bool stored : {true, false}) TimeLookups(server, keys, stored);
    acknowledged = TimeTrials(server, settings, samples);
    fmt::print("the server's peak resident memory: {:.0f} MB\n", server.PeakMegabytes());
  }
  const int64_t rows = Sqlite(database, false).QueryInteger("SELECT count(*) FROM trials");
  Check(rows == keys * kRecordsOfAKey + acknowledged, "trials were lost or stored twice");
  fmt::print("after kill -9, the database holds each acknowledged trial once\n");
}

}  // namespace
}  // namespace tunesmith

int main(int argc, char** argv) try {
  tunesmith::Settings settings;
  CLI::App app("Load a server with lookups and with simulated workers");
  app.option_defaults()->always_capture_default();
  app.add_option("MODEL", settings.model, "Its kernels are the jobs")->required();
  app.add_option("--records", settings.records)->check(CLI::Range(1000, 100'000'000));
  app.add_option("--workers", settings.workers)->check(CLI::Range(1, 2048));
  app.add_option("--clients", settings.clients)->check(CLI::Range(1, 256));
  app.add_option("--seconds", settings.seconds)->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);
  tunesmith::Run(settings);
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
