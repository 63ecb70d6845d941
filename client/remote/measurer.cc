#include "client/remote/measurer.h"

#include <tunesmith/v1/tuning.pb.h>

#include <map>

#include "proto/convert.h"
#include "proto/sha256.h"
#include "support/stopwatch.h"

namespace tunesmith {
namespace {

// Enough for the workers to go on while a round of candidates is built.
constexpr size_t kSpareJobs = 8;
constexpr size_t kJobsOfAWorker = 2;
// Both are well within a server's limits for one client.
constexpr size_t kMostJobs = 1024;
constexpr size_t kMostBytes = 32 << 20;

// Workers take this long to find a server that has restarted.
constexpr double kSecondsBeforeNote = 3;

class RemoteMeasurer final : public Measurer {
 public:
  RemoteMeasurer(Connection& server, const Hardware& hardware, Urgency urgency)
      : server_(server), hardware_(hardware), urgency_(urgency) {
    server_.Persist([&] { session_ = OpenSession(); });
  }

  size_t Capacity() const override {
    if (bytes_ > kMostBytes) return open_.size();
    return std::min(kSpareJobs + kJobsOfAWorker * workers_, kMostJobs);
  }

  void Submit(uint64_t id, Job job) override {
    v1::MeasureRequest& request = open_[id];
    request.mutable_job()->set_id(id);
    *request.mutable_job()->mutable_kernel() = ToProto(job);
    bytes_ += request.ByteSizeLong();
    try {
      if (session_) session_->Write(request);
    } catch (const RpcError&) {
      session_.reset();  // Collect opens another, or finds out why it cannot.
    }
  }

  std::vector<Result> Collect() override {
    std::vector<Result> results;
    for (const v1::JobResult& result : AwaitResults()) {
      results.push_back({result.id(), result.device(),
                         result.has_given_up() ? Measurement{Outcome::kGivenUp, result.given_up()}
                                               : FromProto(result.kernel())});
    }
    return results;
  }

  ModelMeasurement MeasureModel(const ModelJob& job) override {
    Check(open_.empty(), "a model is timed while other jobs are outstanding");
    const auto by_hash = [&](const Path& path) {
      return files_.emplace(Sha256().Add(MappedFile(path).bytes()).Finish(), path).first->first;
    };
    ModelJob hashed = job;
    for (Path& library : hashed.libraries) library = by_hash(library);
    hashed.inputs = by_hash(job.inputs);
    *open_[0].mutable_job()->mutable_model() = ToProto(hashed);
    bytes_ = open_[0].ByteSizeLong();
    session_.reset();  // The next one starts with the files.

    const v1::JobResult result = AwaitResults()[0];
    files_.clear();
    if (result.has_given_up()) return {Outcome::kGivenUp, result.given_up()};
    return FromProto(result.model());
  }

 private:
  // A server keeps nothing of a session that has ended, so each gets all that is open.
  std::unique_ptr<Rpc> OpenSession() {
    for (const auto& [sha256, path] : files_) Upload(sha256, MappedFile(path).bytes());
    v1::MeasureRequest request;
    *request.mutable_hello()->mutable_version() = OurVersion();
    request.mutable_hello()->set_name(ProcessName());
    *request.mutable_hello()->mutable_hardware() = ToProto(hardware_);
    request.mutable_hello()->set_background(urgency_ == Urgency::kBackground);
    std::unique_ptr<Rpc> session = server_.Open(request);
    v1::MeasureResponse response;
    session->Expect(response);
    workers_ = response.workers();
    without_workers_ = {};  // They too may have to find the server again.
    for (const auto& [id, job] : open_) session->Write(job);
    return session;
  }

  void Upload(const std::string& sha256, std::string_view bytes) {
    v1::PutFileRequest request;
    request.mutable_header()->set_sha256(sha256);
    request.mutable_header()->set_size(std::ssize(bytes));
    const std::unique_ptr<Rpc> upload = server_.Open(request);
    v1::PutFileResponse response;
    upload->Expect(response);
    if (!response.cached()) {
      for (size_t offset = 0; offset < bytes.size(); offset += kChunkBytes) {
        ThrowIfInterrupted();
        request.set_chunk(std::string(bytes.substr(offset, kChunkBytes)));
        upload->Write(request);
      }
      upload->Expect(response);
    }
    upload->Close();
  }

  // At least one.
  std::vector<v1::JobResult> AwaitResults() {
    Check(!open_.empty(), "there is no job to collect");
    const double limit = server_.access().wait_seconds;
    without_workers_ = {};
    bool told = false;
    for (;;) {
      if (std::vector<v1::JobResult> results = Poll(); !results.empty()) return results;
      if (workers_ > 0) continue;
      const double waited = without_workers_.Seconds();
      if (waited >= limit)
        Fail(Status::kUnavailable, "no worker with {} came in {:g} s", Describe(hardware_), limit);
      if (waited >= std::min(kSecondsBeforeNote, limit / 2) && !std::exchange(told, true)) {
        server_.Note(fmt::format("note: no worker with {} is connected; waiting up to {:g} s",
                                 Describe(hardware_), limit));
      }
    }
  }

  std::vector<v1::JobResult> Poll() {
    ThrowIfInterrupted();
    v1::MeasureRequest request;
    request.mutable_collect();
    v1::MeasureResponse response;
    server_.Persist([&] {
      // A session that throws is not put back.
      std::unique_ptr<Rpc> session = session_ ? std::move(session_) : OpenSession();
      session->Write(request);
      session->Expect(response);
      session_ = std::move(session);
    });
    workers_ = response.workers();
    if (workers_ > 0) without_workers_ = {};
    std::vector<v1::JobResult> results;
    for (v1::JobResult& result : *response.mutable_results()) {
      if (const auto job = open_.extract(result.id())) {
        bytes_ -= job.mapped().ByteSizeLong();
        results.push_back(std::move(result));
      }
    }
    return results;
  }

  Connection& server_;
  const Hardware hardware_;
  const Urgency urgency_;
  std::unique_ptr<Rpc> session_;
  std::map<uint64_t, v1::MeasureRequest> open_;
  std::map<std::string, Path> files_;  // Of the open jobs, by hash.
  size_t bytes_ = 0;
  size_t workers_ = 0;
  Stopwatch without_workers_;
};

}  // namespace

std::unique_ptr<Measurer> MakeRemoteMeasurer(Connection& server, const Hardware& hardware,
                                             Urgency urgency) {
  return std::make_unique<RemoteMeasurer>(server, hardware, urgency);
}

std::vector<WorkerStatus> ListWorkers(Connection& server) {
  v1::ListWorkersResponse response;
  server.Ask(v1::ListWorkersRequest(), response);
  std::vector<WorkerStatus> workers;
  for (const auto& entry : response.workers())
    workers.push_back({FromProto(entry.worker()), entry.client(), entry.jobs_done()});
  return workers;
}

}  // namespace tunesmith
