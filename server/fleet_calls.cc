#include <tunesmith/v1/tuning.pb.h>

#include "proto/convert.h"
#include "proto/fields.h"
#include "server/calls.h"

namespace tunesmith::calls {
namespace {

// How long a request for a job or a result is held. A caller that has gone is noticed after it.
constexpr double kHoldSeconds = 1;

// A worker ends a hung job by itself, after trying twice, so the server's deadline is only for a
// worker that has gone wrong. It leaves time to fetch files over a slow link too.
double Deadline(double time_limit, int64_t file_bytes) {
  return 60 + 2 * time_limit + static_cast<double>(file_bytes) / 1e6;
}

Fleet::Job Admit(Hub& hub, const v1::Job& message, const Hardware& hardware) {
  Fleet::Job admitted{.id = message.id(), .content = message.SerializeAsString()};
  if (message.has_kernel()) {
    const Job job = FromProto(message.kernel());
    InRange("threads", job.threads, 1, hardware.threads);
    admitted.time_limit = Deadline(ReferenceTimeLimit(job) + CandidateTimeLimit(job), 0);
    return admitted;
  }
  if (!message.has_model()) Reject(Code::kInvalidArgument, "the job is of no kind that it knows");
  const ModelJob job = FromProto(message.model());
  InRange("threads", job.threads, 1, hardware.threads);
  int64_t bytes = 0;
  for (const Path& sha256 : FilesOf(job)) {
    const std::shared_ptr<const FileCache::File> file = hub.files.Find(sha256);
    if (!file)
      Reject(Code::kFailedPrecondition, "the file {} is not in its cache", sha256.string());
    bytes += file->size;
    admitted.files.push_back(file);
  }
  admitted.time_limit = Deadline(TimeLimit(job), bytes);
  return admitted;
}

v1::MeasureResponse Report(const Fleet::Client& client, const std::vector<Fleet::Result>& results) {
  v1::MeasureResponse response;
  response.set_workers(client.workers());
  for (const Fleet::Result& result : results) {
    v1::JobResult& message = *response.add_results();
    message.ParseFromString(result.content);
    if (result.given_up) message.set_given_up(*result.given_up);
    message.set_id(result.id);
    message.set_device(result.device);
  }
  return response;
}

// What is fit to pass on of a result, so that a faulty worker takes down no client.
std::string Vetted(const v1::JobResult& result, const v1::Job& job) {
  v1::JobResult vetted;
  if (job.has_kernel() && result.has_kernel()) {
    *vetted.mutable_kernel() = ToProto(FromProto(result.kernel()));
  } else if (job.has_model() && result.has_model()) {
    *vetted.mutable_model() = ToProto(FromProto(result.model()));
  }
  if (result.id() != job.id() || vetted.kind_case() == v1::JobResult::KIND_NOT_SET)
    Reject(Code::kInvalidArgument, "the result is not that of the worker's job");
  return vetted.SerializeAsString();
}

[[noreturn]] void RejectAsOutOfPlace() {
  Reject(Code::kInvalidArgument, "a session starts with one hello, and has only known messages");
}

}  // namespace

void ListWorkers(Hub& hub, Caller& caller) {
  caller.Expect<v1::ListWorkersRequest>();
  v1::ListWorkersResponse response;
  for (const auto& [worker, client, jobs_done] : hub.fleet.Workers()) {
    v1::ListWorkersResponse::Entry& entry = *response.add_workers();
    *entry.mutable_worker() = ToProto(worker);
    entry.set_client(client);
    entry.set_jobs_done(jobs_done);
  }
  caller.Write(response);
}

void Measure(Hub& hub, Caller& caller) {
  auto request = caller.Expect<v1::MeasureRequest>();
  if (!request.has_hello()) RejectAsOutOfPlace();
  ExpectCompatible(request.hello().version());
  const Hardware hardware = FromProto(request.hello().hardware());
  Fleet::Client client(hub.fleet, Line("name", request.hello().name(), kMaxNameBytes), hardware,
                       request.hello().background() ? Urgency::kBackground : Urgency::kInteractive);
  caller.Write(Report(client, {}));

  while (caller.Read(request)) {
    if (request.has_job()) {
      client.Submit(Admit(hub, request.job(), hardware));
    } else if (request.has_collect()) {
      caller.Write(Report(client, client.Collect(kHoldSeconds)));
    } else {
      RejectAsOutOfPlace();
    }
  }
}

void Work(Hub& hub, Caller& caller) {
  auto request = caller.Expect<v1::WorkRequest>();
  if (!request.has_hello()) RejectAsOutOfPlace();
  ExpectCompatible(request.hello().version());
  Fleet::Worker worker(hub.fleet, FromProto(request.hello()), [&] { caller.HangUp(); });
  v1::WorkResponse welcome;
  welcome.set_lease_seconds(hub.fleet.limits().lease_seconds);
  caller.Write(welcome);

  v1::WorkResponse offer;
  while (caller.Read(request)) {
    switch (request.kind_case()) {
      case v1::WorkRequest::kReady:
        offer.Clear();
        if (const auto job = worker.Take(kHoldSeconds))
          offer.mutable_job()->ParseFromString(job->content);
        caller.Write(offer);
        break;
      case v1::WorkRequest::kHeartbeat: {
        v1::WorkResponse verdict;
        if (!worker.Heartbeat()) verdict.mutable_cancel();
        caller.Write(verdict);
        break;
      }
      case v1::WorkRequest::kStarted: worker.Start(); break;
      case v1::WorkRequest::kResult: worker.Finish(Vetted(request.result(), offer.job())); break;
      case v1::WorkRequest::kFailure:
        worker.Fail(request.failure().substr(0, kMaxCauseBytes / 2));
        break;
      default: RejectAsOutOfPlace();
    }
  }
}

void PutFile(Hub& hub, Caller& caller) {
  const auto header = caller.Expect<v1::PutFileRequest>().header();
  const std::string& sha256 = Digest("sha256", header.sha256());
  const int64_t size = InRange("size", header.size(), 0, INT64_MAX);
  v1::PutFileResponse response;
  if (!hub.files.Find(sha256)) {
    bool asked = false;
    hub.files.Receive(sha256, size, [&] {
      if (!std::exchange(asked, true)) caller.Write(response);
      return std::move(*caller.Expect<v1::PutFileRequest>().mutable_chunk());
    });
  }
  response.set_cached(true);
  caller.Write(response);
}

void GetFile(Hub& hub, Caller& caller) {
  const auto file = hub.files.Find(Digest("sha256", caller.Expect<v1::GetFileRequest>().sha256()));
  if (!file) Reject(Code::kFailedPrecondition, "the file is not in its cache");
  v1::GetFileResponse response;
  response.set_size(file->size);
  int64_t offset = 0;
  do {
    response.set_chunk(file->Read(offset, kChunkBytes));
    caller.Write(response);
  } while ((offset += kChunkBytes) < file->size);
}

}  // namespace tunesmith::calls
