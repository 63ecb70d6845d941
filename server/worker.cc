#include "server/worker.h"

#include <tunesmith/v1/tuning.pb.h>

#include "proto/convert.h"
#include "proto/fields.h"
#include "server/file_cache.h"
#include "support/stopwatch.h"

namespace tunesmith {
namespace {

// Often enough that a job which nobody wants any more soon frees the device.
constexpr double kMostSecondsBetweenHeartbeats = 1;

// These unwind from within a wait, past the handlers of errors.
struct Stopped {};
struct JobCancelled {};
struct SessionBroken {
  RpcError error;
};

class Worker {
 public:
  Worker(const ServerAccess& access, const WorkerIdentity& identity,
         const MakeMeasurer& make_measurer, const std::function<bool()>& should_stop,
         const Connection::Notify& log)
      : identity_(identity),
        should_stop_(should_stop),
        server_(access, log, [this] { StopUnlessJoined(); }),
        measurer_(make_measurer([this] { Heartbeat(); })) {}

  void Run() try {
    server_.Persist([&](const std::function<void()>& reached) { RunSession(reached); });
  } catch (const Stopped&) {
  }

 private:
  void RunSession(const std::function<void()>& reached) {
    v1::WorkRequest request;
    *request.mutable_hello() = ToProto(identity_);
    const std::unique_ptr<Rpc> session = server_.Open(request);
    v1::WorkResponse response;
    session->Expect(response);
    heartbeat_seconds_ = std::min(response.lease_seconds() / 4, kMostSecondsBetweenHeartbeats);
    reached();
    server_.Note(fmt::format("working for {} as {}: {}", ToString(server_.access().address),
                             identity_.name, Describe(identity_.hardware)));

    const Joined joined(*this, *session);
    request.mutable_ready();
    while (!should_stop_()) {
      session->Write(request);
      session->Expect(response);
      if (response.has_job()) Attend(*session, response.job());
    }
    // A result is only known to have arrived once the server has seen the end that follows it.
    session->Close();
  }

  // While one exists, a request to stop waits for the session to end in good order. So a worker
  // that has exited is no longer listed.
  struct Joined {
    Joined(Worker& of, Rpc& session) : worker(of) { worker.session_ = &session; }
    ~Joined() { worker.session_ = nullptr; }
    Worker& worker;
  };

  void Attend(Rpc& session, const v1::Job& job) {
    silence_ = {};
    v1::WorkRequest message;
    message.mutable_started();
    session.Write(message);
    try {
      *message.mutable_result() = Perform(job);
    } catch (const JobCancelled&) {
      return;
    } catch (const SessionBroken& broken) {
      throw broken.error;
    } catch (const std::exception& error) {
      server_.Note(fmt::format("a job failed: {}", error.what()));
      message.set_failure(error.what());
    }
    session.Write(message);
  }

  v1::JobResult Perform(const v1::Job& message) {
    v1::JobResult result;
    result.set_id(message.id());
    if (message.has_kernel()) {
      measurer_->Submit(++jobs_, FromProto(message.kernel()));
      *result.mutable_kernel() = ToProto(Signed(measurer_->Collect().at(0).measurement));
      FromProto(result.kernel());  // The job's code may have tampered with its own result.
      return result;
    }
    ModelJob job = FromProto(message.model());
    std::vector<std::shared_ptr<const FileCache::File>> held;
    for (Path& library : job.libraries) library = held.emplace_back(Fetch(library))->path();
    job.inputs = held.emplace_back(Fetch(job.inputs))->path();
    *result.mutable_model() = ToProto(Signed(measurer_->MeasureModel(job)));
    FromProto(result.model());
    return result;
  }

  // The fault may lie with this machine, which the client cannot tell from the others.
  template <typename Result>
  Result Signed(Result result) const {
    if (result.outcome == Outcome::kOk) return result;
    const std::string signature = fmt::format(" (on worker {})", identity_.name);
    result.cause = result.cause.substr(0, kMaxCauseBytes - signature.size()) + signature;
    return result;
  }

  // Over a connection of its own, where heartbeats do not queue behind the chunks.
  std::shared_ptr<const FileCache::File> Fetch(const std::string& sha256) {
    if (auto file = files_.Find(sha256)) return file;
    Connection downloads(server_.access(), nullptr, [this] { Heartbeat(); });
    v1::GetFileRequest request;
    request.set_sha256(sha256);
    const std::unique_ptr<Rpc> download = downloads.Open(request);
    v1::GetFileResponse response;
    download->Expect(response);
    return files_.Receive(sha256, response.size(), [&] {
      Heartbeat();
      if (response.chunk().empty()) download->Expect(response);
      return std::exchange(*response.mutable_chunk(), "");
    });
  }

  void Heartbeat() try {
    if (session_ == nullptr || silence_.Seconds() < heartbeat_seconds_) return;
    silence_ = {};
    v1::WorkRequest request;
    request.mutable_heartbeat();
    session_->Write(request);
    v1::WorkResponse response;
    session_->Expect(response);
    if (response.has_cancel()) throw JobCancelled();
  } catch (const RpcError& error) {
    throw SessionBroken{error};
  }

  void StopUnlessJoined() const {
    if (session_ == nullptr && should_stop_()) throw Stopped();
  }

  const WorkerIdentity& identity_;
  const std::function<bool()>& should_stop_;
  Rpc* session_ = nullptr;
  Stopwatch silence_;
  double heartbeat_seconds_ = 0;
  uint64_t jobs_ = 0;
  FileCache files_;
  Connection server_;
  std::unique_ptr<Measurer> measurer_;
};

}  // namespace

void Work(const ServerAccess& access, const WorkerIdentity& identity,
          const MakeMeasurer& make_measurer, const std::function<bool()>& should_stop,
          const Connection::Notify& log) {
  Worker(access, identity, make_measurer, should_stop, log).Run();
}

}  // namespace tunesmith
