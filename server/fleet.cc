#include "server/fleet.h"

#include <algorithm>
#include <chrono>

#include "support/text.h"

namespace tunesmith {
namespace {

// Jobs shorter than a tick have to count for something too.
constexpr double kLeastSecondsOfAJob = 1e-3;

using Seconds = std::chrono::duration<double>;

[[noreturn]] void RejectAsStopping() { Reject(Code::kUnavailable, "it is stopping"); }

}  // namespace

void Fleet::Tick(double seconds) {
  const std::scoped_lock lock(mutex_);
  now_ += seconds;
  for (auto next = workers_.begin(); next != workers_.end();) {
    Worker& worker = *(next++)->second;
    const bool silent = !worker.waiting_ && now_ - worker.heard_at_ > limits_.lease_seconds;
    const bool overdue =
        worker.ticket_ && now_ - worker.assigned_at_ > worker.ticket_->job->time_limit;
    if (!silent && !overdue) continue;
    ++counts_.expired_leases;
    Remove(worker, silent ? "let its lease run out" : "overran its job's deadline");
    worker.hang_up_();
  }
}

void Fleet::Drain() {
  const std::scoped_lock lock(mutex_);
  draining_ = true;
  for (const auto& [hardware, pool] : pools_) {
    for (Worker* worker : pool.workers) worker->changed_.notify_one();
    for (Client* client : pool.clients) client->changed_.notify_one();
  }
}

bool Fleet::drained() const {
  const std::scoped_lock lock(mutex_);
  return draining_ && clients_ == 0;
}

std::vector<WorkerStatus> Fleet::Workers() const {
  const std::scoped_lock lock(mutex_);
  std::vector<WorkerStatus> statuses;
  for (const auto& [hardware, pool] : pools_) {
    for (const Worker* worker : pool.workers) {
      const Client* client = worker->ticket_ ? worker->ticket_->client : nullptr;
      const char* otherwise = worker->ticket_ ? "a client that has gone" : "";
      statuses.push_back(
          {worker->identity_, client != nullptr ? client->name_ : otherwise, worker->jobs_done_});
    }
  }
  return statuses;
}

std::vector<Fleet::Run> Fleet::Runs() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Run> runs;
  for (const auto& [hardware, pool] : pools_) {
    for (const Client* client : pool.clients) {
      runs.push_back({client->name_, hardware, client->urgency_, now_ - client->joined_at_,
                      std::ssize(client->queue_), client->running_, client->jobs_done_});
    }
  }
  return runs;
}

std::map<Hardware, Fleet::Load> Fleet::Loads() const {
  const std::scoped_lock lock(mutex_);
  std::map<Hardware, Load> loads;
  for (const auto& [hardware, pool] : pools_) {
    Load& load = loads[hardware] = {std::ssize(pool.workers), std::ssize(pool.clients)};
    for (const Client* client : pool.clients) load.queued += std::ssize(client->queue_);
    for (const Worker* worker : pool.workers) load.running += worker->ticket_ ? 1 : 0;
  }
  return loads;
}

Fleet::Counts Fleet::counts() const {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

void Fleet::ExpectRoom(size_t count, size_t limit, const char* what) const {
  if (draining_) RejectAsStopping();
  if (count >= limit) Reject(Code::kUnavailable, "it has its limit of {} {}", limit, what);
}

// An interactive client's queue is often empty for a moment, while it compiles. Its next job should
// not find the workers taken.
bool Fleet::Pool::Serves(const Client& client) const {
  return client.urgency_ == Urgency::kInteractive ||
         std::ranges::count(clients, Urgency::kInteractive, &Client::urgency_) == 0;
}

void Fleet::Dispatch(Pool& pool) {
  const auto has_work = [](const Client* client) { return !client->queue_.empty(); };
  for (Worker* worker : pool.workers) {
    if (draining_ || std::ranges::none_of(pool.clients, has_work)) return;
    if (worker->waiting_ && !worker->ticket_) Assign(pool, *worker);
  }
}

// The client with the fewest workers is served, and of equals the one that has had the least time.
// A job returns to a worker that has failed it only when all have, so that one broken machine
// cannot use up every job's attempts.
void Fleet::Assign(Pool& pool, Worker& worker) {
  const auto suits = [&](const Ticket& ticket) {
    const auto has_failed = [&](const Worker* other) {
      return std::ranges::count(ticket.failed_on, other->identity_.id) > 0;
    };
    return !has_failed(&worker) || std::ranges::all_of(pool.workers, has_failed);
  };
  const auto claim = [](const Client* client) {
    return std::pair(client->running_, client->seconds_served_);
  };
  Client* chosen = nullptr;
  for (Client* client : pool.clients) {
    if ((chosen == nullptr || claim(client) < claim(chosen)) &&
        std::ranges::any_of(client->queue_, suits) && pool.Serves(*client)) {
      chosen = client;
    }
  }
  if (chosen == nullptr) return;

  const auto ticket = std::ranges::find_if(chosen->queue_, suits);
  worker.ticket_ = std::move(*ticket);
  chosen->queue_.erase(ticket);
  ++chosen->running_;
  pool.seconds_served = std::max(pool.seconds_served, chosen->seconds_served_);
  worker.started_ = false;
  worker.assigned_at_ = now_;
  worker.changed_.notify_one();
}

Fleet::Ticket Fleet::Unassign(Worker& worker) {
  Ticket ticket = *std::exchange(worker.ticket_, std::nullopt);
  if (Client* client = ticket.client) {
    --client->running_;
    client->seconds_served_ += now_ - worker.assigned_at_ + kLeastSecondsOfAJob;
    client->changed_.notify_one();
  }
  return ticket;
}

// A worker that was dead before it got the job says nothing about the job.
void Fleet::Retry(Worker& worker, const std::string& why) {
  Ticket ticket = Unassign(worker);
  if (ticket.client == nullptr) return;
  if (worker.started_) ticket.failed_on.push_back(worker.identity_.id);
  if (ticket.failed_on.size() < limits_.attempts) {
    ++counts_.retried;
    return ticket.client->queue_.push_front(std::move(ticket));
  }
  ++counts_.given_up;
  const std::string cause =
      fmt::format("given up after {}; the last worker, {}, {}",
                  Count(std::ssize(ticket.failed_on), "attempt"), worker.identity_.name, why);
  log_(fmt::format("a job of {} was {}", ticket.client->name_, cause));
  Deliver(ticket, {.device = worker.identity_.device, .given_up = cause});
}

void Fleet::Deliver(const Ticket& ticket, Result result) {
  if (ticket.client == nullptr) return;
  bytes_ -= ticket.job->content.size();
  ticket.client->bytes_ -= ticket.job->content.size();
  result.id = ticket.job->id;
  ++ticket.client->jobs_done_;
  ticket.client->results_.push_back(std::move(result));
}

void Fleet::Remove(Worker& worker, const std::string& why) {
  Pool& pool = *std::exchange(worker.pool_, nullptr);
  std::erase(pool.workers, &worker);
  workers_.erase(worker.identity_.id);
  log_(fmt::format("worker {} {}", worker.identity_.name, why));
  if (worker.ticket_) Retry(worker, why);
  Dispatch(pool);
  ForgetIfEmpty(worker.identity_.hardware);
}

void Fleet::ForgetIfEmpty(const Hardware& hardware) {
  const Pool& pool = pools_.at(hardware);
  if (pool.workers.empty() && pool.clients.empty()) pools_.erase(hardware);
}

Fleet::Client::Client(Fleet& fleet, std::string name, Hardware hardware, Urgency urgency)
    : fleet_(fleet), name_(std::move(name)), hardware_(std::move(hardware)), urgency_(urgency) {
  const std::scoped_lock lock(fleet_.mutex_);
  fleet_.ExpectRoom(fleet_.clients_, fleet_.limits_.clients, "clients");
  ++fleet_.clients_;
  pool_ = &fleet_.pools_[hardware_];
  pool_->clients.push_back(this);
  joined_at_ = fleet_.now_;
}

Fleet::Client::~Client() {
  const std::scoped_lock lock(fleet_.mutex_);
  for (Worker* worker : pool_->workers) {
    if (worker->ticket_ && worker->ticket_->client == this) worker->ticket_->client = nullptr;
  }
  --fleet_.clients_;
  fleet_.bytes_ -= bytes_;
  std::erase(pool_->clients, this);
  fleet_.Dispatch(*pool_);
  fleet_.ForgetIfEmpty(hardware_);
}

void Fleet::Client::Submit(Job job) {
  const std::scoped_lock lock(fleet_.mutex_);
  if (open_.contains(job.id)) return;
  const Limits& limits = fleet_.limits_;
  const size_t size = job.content.size();
  if (open_.size() >= limits.jobs_of_a_client || bytes_ + size > limits.bytes_of_a_client) {
    Reject(Code::kResourceExhausted, "a client may have {} jobs of {} MiB in all outstanding",
           limits.jobs_of_a_client, limits.bytes_of_a_client >> 20);
  }
  if (fleet_.bytes_ + size > limits.bytes)
    Reject(Code::kUnavailable, "its queue is full, at {} MiB", limits.bytes >> 20);

  // Time spent wanting nothing is not saved up.
  if (queue_.empty()) seconds_served_ = std::max(seconds_served_, pool_->seconds_served);
  open_.insert(job.id);
  bytes_ += size;
  fleet_.bytes_ += size;
  queue_.push_back({std::make_shared<const Job>(std::move(job)), this});
  fleet_.Dispatch(*pool_);
}

std::vector<Fleet::Result> Fleet::Client::Collect(double seconds) {
  std::unique_lock lock(fleet_.mutex_);
  const auto nothing_will_come = [&] { return fleet_.draining_ && running_ == 0; };
  changed_.wait_for(lock, Seconds(seconds),
                    [&] { return !results_.empty() || nothing_will_come(); });
  if (results_.empty() && nothing_will_come()) RejectAsStopping();
  for (const Result& result : results_) open_.erase(result.id);
  return std::exchange(results_, {});
}

int Fleet::Client::workers() const {
  const std::scoped_lock lock(fleet_.mutex_);
  return static_cast<int>(pool_->workers.size());
}

Fleet::Worker::Worker(Fleet& fleet, WorkerIdentity identity, std::function<void()> hang_up)
    : fleet_(fleet), identity_(std::move(identity)), hang_up_(std::move(hang_up)) {
  const std::scoped_lock lock(fleet_.mutex_);
  // A worker may see that its connection is broken before the server does.
  if (const auto found = fleet_.workers_.find(identity_.id); found != fleet_.workers_.end()) {
    Worker& former = *found->second;
    fleet_.Remove(former, "lost its connection");
    former.hang_up_();
  }
  fleet_.ExpectRoom(fleet_.workers_.size(), fleet_.limits_.workers, "workers");
  fleet_.workers_[identity_.id] = this;
  pool_ = &fleet_.pools_[identity_.hardware];
  pool_->workers.push_back(this);
  heard_at_ = fleet_.now_;
  fleet_.log_(fmt::format("worker {} joined: {}", identity_.name, Describe(identity_.hardware)));
}

Fleet::Worker::~Worker() {
  const std::scoped_lock lock(fleet_.mutex_);
  if (pool_ != nullptr) fleet_.Remove(*this, ticket_ ? "was lost during a job" : "left");
}

std::unique_lock<std::mutex> Fleet::Worker::Renew(bool has_job) {
  std::unique_lock lock(fleet_.mutex_);
  if (pool_ == nullptr) Reject(Code::kUnavailable, "the lease has run out");
  if (ticket_.has_value() != has_job)
    Reject(Code::kInvalidArgument, "the worker has {} job", has_job ? "no" : "an unfinished");
  heard_at_ = fleet_.now_;
  return lock;
}

std::shared_ptr<const Fleet::Job> Fleet::Worker::Take(double seconds) {
  std::unique_lock lock = Renew(false);
  if (!fleet_.draining_) fleet_.Assign(*pool_, *this);
  waiting_ = true;
  changed_.wait_for(lock, Seconds(seconds), [&] { return ticket_ || fleet_.draining_; });
  waiting_ = false;
  heard_at_ = fleet_.now_;
  if (!ticket_ && fleet_.draining_) RejectAsStopping();
  return ticket_ ? ticket_->job : nullptr;
}

void Fleet::Worker::Start() {
  const std::unique_lock lock = Renew(true);
  started_ = true;
}

bool Fleet::Worker::Heartbeat() {
  const std::unique_lock lock = Renew(true);
  Client* client = ticket_->client;
  if (client != nullptr && pool_->Serves(*client)) return true;
  Ticket ticket = fleet_.Unassign(*this);
  if (client != nullptr) client->queue_.push_front(std::move(ticket));
  return false;
}

void Fleet::Worker::Finish(std::string content) {
  const std::unique_lock lock = Renew(true);
  ++jobs_done_;
  ++fleet_.counts_.finished;
  fleet_.Deliver(fleet_.Unassign(*this),
                 {.device = identity_.device, .content = std::move(content)});
}

void Fleet::Worker::Fail(const std::string& why) {
  const std::unique_lock lock = Renew(true);
  started_ = true;
  fleet_.log_(fmt::format("worker {} failed a job: {}", identity_.name, why));
  fleet_.Retry(*this, "failed: " + why);
  fleet_.Dispatch(*pool_);
}

}  // namespace tunesmith
