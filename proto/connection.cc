#include "proto/connection.h"

#include <fcntl.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <chrono>
#include <random>
#include <thread>

#include "proto/grpc_setup.h"
#include "proto/own_server.h"
#include "support/stopwatch.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr int kMaxResponseBytes = 256 << 20;
constexpr std::chrono::milliseconds kSlice(100);
// Deadlines count slices, and so leave out the time for which this process is suspended.
constexpr int kSlicesToConnect = 100;
constexpr int kSlicesToAnswer = 300;

// Every method has a request type of its own.
const google::protobuf::MethodDescriptor& MethodFor(const Message& request) {
  const google::protobuf::ServiceDescriptor& service = *request.GetDescriptor()->file()->service(0);
  for (int index = 0; index < service.method_count(); ++index) {
    if (service.method(index)->input_type() == request.GetDescriptor())
      return *service.method(index);
  }
  Bug("no method takes a " + request.GetTypeName());
}

// On the wire, every kind of call is a stream in both directions. gRPC's asynchronous interface
// serves here only to make waits that can be timed and interrupted.
class GrpcRpc final : public Rpc {
 public:
  GrpcRpc(const std::shared_ptr<grpc::Channel>& channel, const Message& request,
          const std::string& token, const Pulse& pulse, bool& ever_answered)
      : method_(MethodFor(request)),
        path_(fmt::format("/{}/{}", method_.service()->full_name(), method_.name())),
        pulse_(pulse),
        ever_answered_(ever_answered) {
    if (!token.empty()) context_.AddMetadata("authorization", "Bearer " + token);
    stream_ = grpc::TemplatedGenericStub<Message, Message>(channel).PrepareCall(&context_, path_,
                                                                                &queue_);
  }

  ~GrpcRpc() override {
    context_.TryCancel();
    queue_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) {
    }
  }

  void Start(const Message& request) {
    stream_->StartCall(this);
    open_ = Await(kSlicesToConnect);
    Write(request);
  }

  void Write(const Message& message) override {
    if (const size_t size = message.ByteSizeLong(); size > kMaxRequestBytes) {
      Reject(Code::kResourceExhausted, "a request of {} bytes is over the limit of {}", size,
             kMaxRequestBytes);
    }
    if (open_) {
      grpc::WriteOptions options;
      stream_->Write(message, method_.client_streaming() ? options : options.set_last_message(),
                     this);
      open_ = Await(kSlicesToAnswer);
    }
    // Otherwise the next Read finds out what became of the call.
    if (open_ || !method_.client_streaming()) return;
    Finish();
    Reject(Code::kUnavailable, "it ended the call");
  }

  bool Read(Message& message) override {
    stream_->Read(&message, this);
    if (Await(kSlicesToAnswer)) return ever_answered_ = true;
    Finish();
    return false;
  }

  void Expect(Message& message) override {
    if (!Read(message)) Reject(Code::kUnavailable, "it ended the call without an answer");
  }

  void Close() override {
    if (method_.client_streaming()) {
      stream_->WritesDone(this);
      Await(kSlicesToAnswer);
    }
    Finish();
  }

 private:
  void Finish() {
    stream_->Finish(&status_, this);
    Await(kSlicesToAnswer);
    if (!status_.ok()) throw RpcError(Code(status_.error_code()), status_.error_message());
  }

  // An operation must not outlive the message that it uses, so one that is given up is waited for.
  bool Await(int slices) {
    void* tag = nullptr;
    bool ok = false;
    try {
      for (int slice = 0; slice < slices; ++slice) {
        const auto deadline = std::chrono::system_clock::now() + kSlice;
        if (queue_.AsyncNext(&tag, &ok, deadline) == grpc::CompletionQueue::GOT_EVENT) return ok;
        pulse_();
      }
      Reject(Code::kDeadlineExceeded, "no answer in {} s", slices * kSlice.count() / 1000);
    } catch (...) {
      context_.TryCancel();
      queue_.Next(&tag, &ok);
      throw;
    }
  }

  const google::protobuf::MethodDescriptor& method_;
  std::string path_;
  const Pulse& pulse_;
  bool& ever_answered_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<Message, Message>> stream_;
  grpc::Status status_;
  bool open_ = false;
};

grpc::ChannelArguments ChannelSettings() {
  grpc::ChannelArguments settings;
  for (const auto& [name, value] : KeepaliveSettings()) settings.SetInt(name, value);
  settings.SetMaxReceiveMessageSize(kMaxResponseBytes);
  settings.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  settings.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  settings.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return settings;
}

bool MeansOwnServer(const ServerAccess& access) {
  return access.token.empty() && IsLoopback(access.address);
}

bool MayPass(Code code) {
  return code == Code::kUnavailable || code == Code::kDeadlineExceeded ||
         code == Code::kCancelled || code == Code::kUnknown;
}

// gRPC wraps the cause in several layers of its own.
std::string CauseOf(const RpcError& error) {
  std::string cause = error.what();
  if (cause.starts_with("failed to connect to all addresses"))
    cause = cause.substr(cause.rfind(": ") + 2);
  if (cause.starts_with("DNS resolution failed")) cause = "its name is not known";
  return Printable(cause);
}

// A server words a refusal as its own command would, where the last line is the way out. A client's
// --db is none.
std::string RefusalIn(const RpcError& error) {
  std::vector<std::string> lines = Split(error.what(), "\n");
  for (std::string& line : lines) line = Printable(line);
  if (lines.size() > 1 && lines.back().find("--db") != std::string::npos)
    lines.back() = "  whoever runs the server has to restore or replace that file";
  return Join(lines, "\n");
}

bool IsTlsFailure(const RpcError& error) {
  const std::string_view text = error.what();
  return text.find("Ssl handshake failed") != text.npos || text.find("Peer name") != text.npos;
}

}  // namespace

Connection::Connection(ServerAccess access, Notify notify, Pulse pulse)
    : access_(std::move(access)), notify_(std::move(notify)), pulse_(std::move(pulse)) {
  SetUpGrpc();
}

void Connection::Dial() {
  // The user's own server makes its token before it listens, which may be after we have started.
  const bool own = MeansOwnServer(access_);
  const Descriptor checked = own ? ConnectToOwnServer(access_.address) : Descriptor();
  token_ = own ? ReadOwnToken() : access_.token;
  const std::string name = ToString(access_.address);
  // Given a name, gRPC would dial again by itself, and reach whoever has the port by then. Only a
  // certificate makes that safe.
  channel_ =
      own && !access_.tls
          ? grpc::CreateCustomInsecureChannelFromFd(name, fcntl(checked.get(), F_DUPFD_CLOEXEC, 0),
                                                    ChannelSettings())
          : grpc::CreateCustomChannel(
                "dns:///" + name,
                access_.tls ? grpc::SslCredentials({.pem_root_certs = access_.trusted_certificates})
                            : grpc::InsecureChannelCredentials(),
                ChannelSettings());
}

std::unique_ptr<Rpc> Connection::Open(const Message& request) {
  if (!channel_) Dial();
  auto rpc = std::make_unique<GrpcRpc>(channel_, request, token_, pulse_, ever_answered_);
  rpc->Start(request);
  return rpc;
}

void Connection::Ask(const Message& request, Message& response) {
  Persist([&] {
    const std::unique_ptr<Rpc> rpc = Open(request);
    rpc->Expect(response);
    rpc->Close();
  });
}

void Connection::Persist(const std::function<void()>& attempt) {
  Persist([&](const auto&) { attempt(); });
}

void Connection::Persist(const std::function<void(const std::function<void()>&)>& attempt) {
  std::optional<Stopwatch> outage;
  bool told = false;
  const auto reached = [&] {
    if (std::exchange(told, false)) Note("note: the server is answering");
    outage.reset();
  };
  for (;;) {
    try {
      attempt(reached);
      return reached();
    } catch (const RpcError& error) {
      if (!outage) outage.emplace();
      const double limit = ever_answered_ ? access_.wait_seconds : access_.first_wait_seconds;
      const bool may_pass = MayPass(error.code()) && (ever_answered_ || !IsTlsFailure(error));
      if (!may_pass) GiveUp(error, 0);
      if (outage->Seconds() >= limit) GiveUp(error, limit);
      if (outage->Seconds() >= 1 && !std::exchange(told, true)) {
        Note(fmt::format("note: no answer from server {}: {}; trying for up to {:g} s",
                         ToString(access_.address), CauseOf(error), limit));
      }
    }
    // A new channel looks the name up again, and has none of gRPC's minutes of back-off. The pause
    // grows to a second or two, and varies so that a fleet does not come back all at once.
    channel_.reset();
    const int slices = static_cast<int>(std::min(outage->Seconds() * 4, 10.0));
    for (unsigned left = 1 + slices + std::random_device()() % (slices + 1); left > 0; --left) {
      std::this_thread::sleep_for(kSlice);
      pulse_();
    }
  }
}

void Connection::GiveUp(const RpcError& error, double waited) const {
  const std::string server = ToString(access_.address);
  const std::string cause = CauseOf(error);
  if (IsTlsFailure(error)) {
    Fail(Status::kUnavailable,
         "cannot trust server {}: {}\n  --tls-ca or $TUNE_TLS_CA has to name its certificate, and "
         "that has to be made out for {}",
         server, cause, access_.address.host);
  }
  if (MayPass(error.code())) {
    const bool may_want_tls = !access_.tls && !ever_answered_ && cause != "Connection refused";
    Fail(Status::kUnavailable, "cannot reach server {} after {:g} s: {}\n  {}", server, waited,
         cause,
         may_want_tls ? "if it has TLS, name its certificate with --tls-ca or $TUNE_TLS_CA"
                      : "check that `tune serve` runs there; --wait sets how long to try");
  }
  if (error.code() == Code::kUnimplemented) {
    Fail(Status::kUnavailable,
         "server {} lacks a call that version {} needs\n  it is another version, or not Tunesmith",
         server, Release());
  }
  if (error.code() == Code::kUnauthenticated && MeansOwnServer(access_) && !token_.empty()) {
    Fail(Status::kUnavailable,
         "server {} needs another token: give --token-file or set $TUNE_TOKEN\n  it does not know "
         "the one in {}",
         server, Quoted(OwnTokenPath().string()));
  }
  const bool about_data = error.code() == Code::kInvalidArgument || error.code() == Code::kAborted;
  Fail(about_data ? Status::kRefused : Status::kUnavailable, "server {}: {}", server,
       error.code() == Code::kAborted ? RefusalIn(error) : cause);
}

}  // namespace tunesmith
