#include "provider/options.h"

#include <algorithm>
#include <map>

#include "support/text.h"

namespace tunesmith::provider {
namespace {

// ONNX Runtime keeps a provider's options among the session's, under its name in lower case.
constexpr std::string_view kPrefix = "ep.tunesmithexecutionprovider.";

bool IsAmong(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

void Take(const std::string& name, const std::string& value, Options& options) {
  std::string flag = "--" + name.substr(0, name.find('.'));
  std::ranges::replace(flag, '_', '-');
  if (name.starts_with("dim.") || name.starts_with("shape.")) {
    options.sizes = options.sizes + Flags{flag, name.substr(name.find('.') + 1) + "=" + value};
  } else if (IsAmong(name, {"precision", "target", "threads"})) {
    options.code = options.code + Flags{flag, value};
  } else if (name == "winograd") {
    if (!IsAmong(value, {"0", "1"}))
      Fail(Status::kUsage, "option winograd is {}, and must be 0 or 1", Quoted(value));
    if (value == "0") options.code.emplace_back("--no-winograd");
  } else if (IsAmong(name, {"db", "server", "tls_ca", "token_file", "wait"})) {
    if (IsAmong(name, {"db", "tls_ca", "token_file"}) && !Exists(value))
      Fail(Status::kUsage, "option {} is {}, and there is no such file", name, Quoted(value));
    options.database = options.database + Flags{flag, value};
  } else if (name == "save_parts") {
    options.save_parts = value;
  } else {
    Fail(Status::kUsage,
         "{} has no option {}\n  it has: db, dim.NAME, precision, save_parts, server, shape.NAME, "
         "target, threads, tls_ca, token_file, wait, winograd",
         kName, Quoted(name));
  }
}

}  // namespace

Flags operator+(Flags a, const Flags& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

// No function tells, but a name cannot be added twice.
bool Options::Replaces(const std::string& weight) const {
  float any = 0;
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  const Ort::Value value = Ort::Value::CreateTensor(memory, &any, 1, nullptr, 0);
  return !Ort::Status(Ort::GetApi().AddInitializer(session.Clone(), weight.c_str(), value)).IsOK();
}

Options ReadOptions(const OrtSessionOptions& session) {
  OrtKeyValuePairs* pairs = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(&session, &pairs));
  const auto entries = Ort::KeyValuePairs(pairs).GetKeyValuePairs();
  Options options{.session = Ort::ConstSessionOptions(&session).Clone()};
  // In order, since the flags are in the cache's key.
  for (const auto& [key, value] : std::map(entries.begin(), entries.end())) {
    if (key.starts_with(kPrefix)) Take(key.substr(kPrefix.size()), value, options);
  }
  return options;
}

}  // namespace tunesmith::provider
