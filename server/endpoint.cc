#include "server/endpoint.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <tunesmith/v1/tuning.grpc.pb.h>

#include "proto/grpc_setup.h"
#include "server/calls.h"
#include "support/stopwatch.h"

namespace tunesmith {
namespace {

// Each call has a thread, and every worker and client has a call open.
constexpr int kMaxThreads = 4096;
constexpr int kMaxCallsOfAConnection = 64;
constexpr size_t kMaxBufferBytes = size_t{1} << 30;

std::string NameOf(grpc::StatusCode code) {
  constexpr const char* kNames[] = {"OK",
                                    "CANCELLED",
                                    "UNKNOWN",
                                    "INVALID_ARGUMENT",
                                    "DEADLINE_EXCEEDED",
                                    "NOT_FOUND",
                                    "ALREADY_EXISTS",
                                    "PERMISSION_DENIED",
                                    "RESOURCE_EXHAUSTED",
                                    "FAILED_PRECONDITION",
                                    "ABORTED",
                                    "OUT_OF_RANGE",
                                    "UNIMPLEMENTED",
                                    "INTERNAL",
                                    "UNAVAILABLE",
                                    "DATA_LOSS",
                                    "UNAUTHENTICATED"};
  return kNames[code];
}

template <typename Streamer, typename Request, typename Response>
class GrpcCaller final : public Caller {
 public:
  GrpcCaller(grpc::ServerContext& context, Streamer& streamer)
      : context_(context), streamer_(streamer) {}

  // gRPC reports a message that does not parse as it does the end of the stream. But only an
  // attempt at parsing wipes out a mark.
  bool Read(Message& message) override {
    constexpr int kMark = google::protobuf::FieldDescriptor::kLastReservedNumber;
    auto& unknown = *message.GetReflection()->MutableUnknownFields(&message);
    unknown.Clear();
    unknown.AddVarint(kMark, 0);
    if (streamer_.Read(&dynamic_cast<Request&>(message))) return true;
    if (unknown.empty() || unknown.field(0).number() != kMark)
      Reject(Code::kInvalidArgument, "the request is malformed");
    return false;
  }

  void Write(const Message& message) override {
    if (!streamer_.Write(dynamic_cast<const Response&>(message)))
      Reject(Code::kCancelled, "the caller has gone");
  }

  void HangUp() override { context_.TryCancel(); }

 private:
  grpc::ServerContext& context_;
  Streamer& streamer_;
};

// In the streamed form of a service, a handler starts before its request is read. So nothing from
// a caller without a token is ever parsed.
class TuningService final : public v1::Tuning::StreamedService {
 public:
  TuningService(const Tokens& tokens, Hub& hub, Metrics& metrics)
      : tokens_(tokens), hub_(hub), metrics_(metrics) {}

// Overrides the generated `Handler`, whose stream has the type `Streamer<A, B>`.
#define TUNESMITH_METHOD(Handler, Method, role, Streamer, A, B)                           \
  grpc::Status Handler(grpc::ServerContext* context,                                      \
                       grpc::Streamer<v1::Method##A, v1::Method##B>* streamer) override { \
    GrpcCaller<std::remove_pointer_t<decltype(streamer)>, v1::Method##Request,            \
               v1::Method##Response>                                                      \
        caller(*context, *streamer);                                                      \
    return Handle(#Method, role, calls::Method, *context, caller);                        \
  }
#define TUNESMITH_UNARY(Method, role) \
  TUNESMITH_METHOD(Streamed##Method, Method, role, ServerUnaryStreamer, Request, Response)
#define TUNESMITH_STREAMS_OUT(Method, role) \
  TUNESMITH_METHOD(Streamed##Method, Method, role, ServerSplitStreamer, Request, Response)
#define TUNESMITH_STREAMS_BOTH_WAYS(Method, role) \
  TUNESMITH_METHOD(Method, Method, role, ServerReaderWriter, Response, Request)

  TUNESMITH_UNARY(Lookup, Role::kRead)
  TUNESMITH_STREAMS_OUT(ListTrials, Role::kRead)
  TUNESMITH_UNARY(ListKeys, Role::kRead)
  TUNESMITH_UNARY(ListPlatforms, Role::kRead)
  TUNESMITH_UNARY(AddMisses, Role::kRead)
  TUNESMITH_UNARY(ListMisses, Role::kRead)
  TUNESMITH_UNARY(ListWorkers, Role::kRead)
  TUNESMITH_UNARY(AddTrials, Role::kTune)
  TUNESMITH_UNARY(MarkMisses, Role::kTune)
  TUNESMITH_STREAMS_BOTH_WAYS(Measure, Role::kTune)
  TUNESMITH_STREAMS_BOTH_WAYS(PutFile, Role::kTune)
  TUNESMITH_STREAMS_BOTH_WAYS(Work, Role::kWorker)
  TUNESMITH_STREAMS_OUT(GetFile, Role::kWorker)

 private:
  grpc::Status Handle(const char* method, Role role, void (*call)(Hub&, Caller&),
                      const grpc::ServerContext& context, Caller& caller) {
    const Stopwatch watch;
    grpc::Status status;
    try {
      tokens_.Authorize(AuthorizationOf(context), role);
      call(hub_, caller);
    } catch (const RpcError& error) {
      status = {static_cast<grpc::StatusCode>(error.code()), error.what()};
    } catch (const UserError& error) {
      status = {grpc::ABORTED, error.what()};
    } catch (const std::exception& error) {
      status = {grpc::INTERNAL, fmt::format("internal error: {}", error.what())};
    }
    metrics_.CountCall(method, NameOf(status.error_code()), watch.Seconds());
    return status;
  }

  static std::string_view AuthorizationOf(const grpc::ServerContext& context) {
    const auto found = context.client_metadata().find("authorization");
    if (found == context.client_metadata().end()) return {};
    return {found->second.data(), found->second.size()};
  }

  const Tokens& tokens_;
  Hub& hub_;
  Metrics& metrics_;
};

std::shared_ptr<grpc::ServerCredentials> CredentialsFor(const std::optional<TlsIdentity>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({tls->key, tls->certificate});
  return grpc::SslServerCredentials(options);
}

}  // namespace

Endpoint::Endpoint(const Address& address, const std::optional<TlsIdentity>& tls,
                   const Tokens& tokens, Hub& hub, Metrics& metrics) {
  SetUpGrpc();
  service_ = std::make_unique<TuningService>(tokens, hub, metrics);
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  grpc::ServerBuilder builder;
  for (const auto& [name, value] : KeepaliveSettings()) builder.AddChannelArgument(name, value);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsOfAConnection);
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  // The limit is checked before a message is inflated.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetResourceQuota(
      grpc::ResourceQuota().SetMaxThreads(kMaxThreads).Resize(kMaxBufferBytes));
  builder.AddListeningPort(ToString(address), CredentialsFor(tls), &port_);
  builder.RegisterService(service_.get());
  server_ = builder.BuildAndStart();
  if (!server_) Fail(Status::kUnavailable, "cannot listen on {}", ToString(address));
  server_->GetHealthCheckService()->SetServingStatus(v1::Tuning::service_full_name(), true);
}

Endpoint::~Endpoint() {
  server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(1));
}

void Endpoint::AnnounceStop() { server_->GetHealthCheckService()->Shutdown(); }

}  // namespace tunesmith
