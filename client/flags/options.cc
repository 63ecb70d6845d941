#include "client/flags/options.h"

#include "client/flags/flag_values.h"
#include "runtime/pool.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace tunesmith {
namespace {

using Use = ModelOptions::Use;

void DeclareShapes(Flags& flags, ShapeRequest& request) {
  struct Texts {
    std::vector<std::string> shapes;
    std::vector<std::string> dims;
    LeadingSize leading_size = LeadingSize::kUnsaid;
  };
  const auto texts = std::make_shared<Texts>();
  flags.Repeatable(
      {"--shape", "NAME=1x3x224x224", "The shape of an input; 1..8 is an open size (repeatable)"},
      texts->shapes);
  flags.Repeatable({"--dim", "batch=8",
                    "The size of a named dimension; 1..8 or 1,4,8 leaves it open (repeatable)"},
                   texts->dims);
  flags.Switch("--per-sample",
               "N in place of a leading 1 is a batch: give the results of N separate runs",
               [texts] { texts->leading_size = LeadingSize::kPerSample; });
  flags.Switch("--whole-input",
               "N in place of a leading 1 is a length, as of time: run once on all N",
               [texts] { texts->leading_size = LeadingSize::kWholeInput; });
  flags.Exclude("--whole-input", "--per-sample");
  flags.AfterParsing([texts, &request] {
    request = ParseShapeFlags(texts->shapes, texts->dims);
    request.leading_size = texts->leading_size;
  });
}

CommandFlag InputsFlag(Use use) {
  if (use == Use::kRun) return {"--inputs", "DIR", "Holds input_N.pb or input_N.npy", true};
  return {"--inputs", "DIR",
          use == Use::kBuild ? "Take the shapes, and inputs that must be fixed, from these files"
                             : "Time the model on these inputs, not on made-up ones"};
}

void DeclareFile(Flags& flags, DatabaseFile& file) {
  flags.Store({"--db", "FILE", "The tuning database (default: $TUNE_DB, else ./tune.db)"},
              file.named);
}

void DefaultToEnvironment(DatabaseFile& file) {
  if (!file.named) file.named = Environment("TUNE_DB");
}

std::shared_ptr<const AccessFlags> DeclareAccess(Flags& flags) {
  const auto access = std::make_shared<AccessFlags>();
  flags.Store(
      {"--server", "HOST:PORT", "Use a server's database and workers (default: $TUNE_SERVER)"},
      access->server);
  flags.Store(
      {"--tls-ca", "FILE", "The server's certificate, or its issuer's (default: $TUNE_TLS_CA)"},
      access->tls_ca);
  flags.Store({"--token-file", "FILE", "Holds the token (default: the token in $TUNE_TOKEN)"},
              access->token_file);
  flags.Store({"--wait", "60s", "How long to wait for the server, or for a worker"}, access->wait);
  return access;
}

}  // namespace

void ModelOptions::Declare(Flags& flags, Use use) {
  const bool loads = use == Use::kRun || use == Use::kBench;
  flags.Store({"MODEL", "FILE", loads ? "An ONNX model or a compiled library" : "An ONNX model"},
              path);
  DeclareAllButPath(flags, use);
}

void ModelOptions::DeclareAllButPath(Flags& flags, Use use) {
  flags.Store(InputsFlag(use), inputs);
  DeclareShapes(flags, shapes);
  flags.Switch("--no-winograd", "Multiply only directly, which is slower and rounds less",
               [this] { winograd = false; });
  flags.Value({"--precision", "bfloat16", "Let products use bfloat16, float16 or tf32"},
              [this](const std::string& name) {
                tf32 = name == "tf32";
                precision = tf32 ? DType::kF32 : DTypeNamed(name).value_or(DType::kBool);
                if (!IsHalf(precision) && precision != DType::kF32)
                  Fail(Status::kUsage,
                       "--precision is {}, and must be bfloat16, float16, tf32 or float32",
                       Quoted(name));
              });
  flags.Store({"--dump-ir", "DIR", "Write every stage of the compilation there"}, dump_folder);
}

void TargetOptions::Declare(Flags& flags) {
  flags.Store({"--target", "TARGET", "cpu (this machine), or a name such as cpu:x86-64-v3"},
              spelling);
  DeclareThreads(flags);
}

void TargetOptions::DeclareThreads(Flags& flags) {
  flags.Value({"--threads", "N", "Threads to run on (default: the usable cores)"},
              [this](const std::string& text) {
                threads = static_cast<int>(ParseCount("--threads", text, 1, runtime::kMaxThreads));
              });
}

void DatabaseFile::Declare(Flags& flags) {
  DeclareFile(flags, *this);
  flags.AfterParsing([this] { DefaultToEnvironment(*this); });
}

void ServerOptions::Declare(Flags& flags) {
  flags.AfterParsing([this, given = DeclareAccess(flags)] {
    const std::optional<ServerAccess> named = ResolveAccess(*given);
    if (!named) Fail(Status::kUsage, "name a server with --server HOST:PORT or $TUNE_SERVER");
    access = *named;
  });
}

// A flag comes before either variable, and $TUNE_SERVER before $TUNE_DB.
void DatabaseOptions::Declare(Flags& flags) {
  DeclareFile(flags, file);
  flags.AfterParsing([this, access = DeclareAccess(flags)] {
    if (file.named && access->server)
      Fail(Status::kUsage, "--db and --server cannot be used together");
    if (!file.named) server = ResolveAccess(*access);
    if (server) return;
    if (access->tls_ca || access->token_file || access->wait)
      Fail(Status::kUsage, "--tls-ca, --token-file and --wait need --server or $TUNE_SERVER");
    DefaultToEnvironment(file);
  });
}

void WorkspaceOptions::Declare(Flags& flags, Use use) {
  model.Declare(flags, use);
  target.Declare(flags);
  database.Declare(flags);
}

}  // namespace tunesmith
