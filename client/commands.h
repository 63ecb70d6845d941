#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "client/options.h"

namespace tunesmith {

using Json = nlohmann::ordered_json;

// A command's result, for programs and for people. Progress goes straight to standard error.
struct Report {
  Json json;
  std::string text;
};

Report TuneCommand(const Options& options);
Report TasksCommand(const Options& options);
Report CompileCommand(const Options& options);
Report RunCommand(const Options& options);
Report BenchCommand(const Options& options);
Report DoctorCommand(const Options& options);
Report DbListCommand(const Options& options);
Report ServeCommand(const Options& options);
Report CredentialsCommand(const Options& options);
Report WorkersCommand(const Options& options);

}  // namespace tunesmith
