#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "proto/protocol.h"

namespace tunesmith {

// Matches clients' jobs to workers, under leases. It knows nothing of what a job holds, and keeps
// nothing on disk. Any thread may call it, and its refusals are RpcErrors.
class Fleet {
 public:
  struct Limits {
    double lease_seconds = 15;
    size_t attempts = 3;  // A job that has cost so many workers is given up.
    size_t workers = 2048;
    size_t clients = 256;
    size_t jobs_of_a_client = 4096;
    size_t bytes_of_a_client = 64 << 20;
    size_t bytes = 256 << 20;
  };

  struct Job {
    uint64_t id = 0;
    std::string content;
    double time_limit = 0;                           // For one attempt, heartbeats or not.
    std::vector<std::shared_ptr<const void>> files;  // Kept for as long as the job is.
  };

  struct Result {
    uint64_t id = 0;
    std::string device;
    std::string content;
    std::optional<std::string> given_up;  // Why, if it was.
  };

  struct Load {
    int64_t workers = 0;
    int64_t clients = 0;
    int64_t queued = 0;
    int64_t running = 0;
  };

  struct Run {
    std::string client;
    Hardware hardware;
    Urgency urgency = Urgency::kInteractive;
    double seconds = 0;
    int64_t queued = 0;
    int64_t running = 0;
    int64_t jobs_done = 0;
  };

  struct Counts {
    int64_t finished = 0;
    int64_t retried = 0;
    int64_t given_up = 0;
    int64_t expired_leases = 0;
  };

  class Client;
  class Worker;

  Fleet(const Limits& limits, std::function<void(const std::string&)> log)
      : limits_(limits), log_(std::move(log)) {}

  // The fleet's only clock, so that no lease runs out while the server itself is held up.
  void Tick(double seconds);

  // Lets running jobs finish and their clients collect them, and turns all else away.
  void Drain();
  bool drained() const;

  std::vector<WorkerStatus> Workers() const;
  std::vector<Run> Runs() const;
  std::map<Hardware, Load> Loads() const;
  Counts counts() const;
  const Limits& limits() const { return limits_; }

 private:
  struct Ticket {
    std::shared_ptr<const Job> job;
    Client* client = nullptr;            // Null once it has gone.
    std::vector<std::string> failed_on;  // The ids of workers.
  };

  // All who share one kind of hardware.
  struct Pool {
    std::vector<Worker*> workers;
    std::vector<Client*> clients;
    double seconds_served = 0;  // Of the client that was served last.

    bool Serves(const Client& client) const;
  };

  // These need the lock.
  void ExpectRoom(size_t count, size_t limit, const char* what) const;
  void Dispatch(Pool& pool);
  void Assign(Pool& pool, Worker& worker);
  Ticket Unassign(Worker& worker);
  void Retry(Worker& worker, const std::string& why);
  void Deliver(const Ticket& ticket, Result result);
  void Remove(Worker& worker, const std::string& why);
  void ForgetIfEmpty(const Hardware& hardware);

  const Limits limits_;
  const std::function<void(const std::string&)> log_;
  mutable std::mutex mutex_;
  std::map<Hardware, Pool> pools_;
  std::map<std::string, Worker*> workers_;  // By id.
  size_t clients_ = 0;
  size_t bytes_ = 0;
  double now_ = 0;
  bool draining_ = false;
  Counts counts_;
};

// A client's session. Its jobs go when it does.
class Fleet::Client {
 public:
  Client(Fleet& fleet, std::string name, Hardware hardware,
         Urgency urgency = Urgency::kInteractive);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  // Ignores a job whose id is that of one not yet collected.
  void Submit(Job job);

  // Waits up to `seconds` for there to be any.
  std::vector<Result> Collect(double seconds);

  int workers() const;

 private:
  friend class Fleet;

  Fleet& fleet_;
  const std::string name_;
  const Hardware hardware_;
  const Urgency urgency_;
  Pool* pool_;
  std::set<uint64_t> open_;
  std::deque<Ticket> queue_;
  std::vector<Result> results_;
  std::condition_variable changed_;
  size_t bytes_ = 0;
  int running_ = 0;
  int64_t jobs_done_ = 0;
  double joined_at_ = 0;
  double seconds_served_ = 0;
};

// A worker's session. Each call renews its lease, or throws if that has run out.
class Fleet::Worker {
 public:
  // `hang_up` ends the connection of a worker that the fleet has given up on.
  Worker(Fleet& fleet, WorkerIdentity identity, std::function<void()> hang_up);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // Waits up to `seconds` for a job. Null if there is none.
  std::shared_ptr<const Job> Take(double seconds);

  // From here on, the loss of this worker counts against the job.
  void Start();

  // False if nobody wants the job any more, or it has to make way for another. That ends it.
  bool Heartbeat();

  void Finish(std::string content);
  void Fail(const std::string& why);

 private:
  friend class Fleet;

  std::unique_lock<std::mutex> Renew(bool has_job);

  Fleet& fleet_;
  const WorkerIdentity identity_;
  const std::function<void()> hang_up_;
  Pool* pool_;  // Null once it has been removed.
  std::optional<Ticket> ticket_;
  std::condition_variable changed_;
  bool waiting_ = false;
  bool started_ = false;
  double heard_at_ = 0;
  double assigned_at_ = 0;
  int64_t jobs_done_ = 0;
};

}  // namespace tunesmith
