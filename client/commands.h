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

// Writes to standard output now. For a result that is too large to return.
void PrintResult(std::string_view text);

// Makes it a usage error for a file that is to be written to be the model or the database.
void ExpectNoInput(const Options& options, const Path& written);

Report TuneCommand(const Options& options);
Report TasksCommand(const Options& options);
Report CompileCommand(const Options& options);
Report RunCommand(const Options& options);
Report BenchCommand(const Options& options);
Report ReportCommand(const Options& options);
Report DoctorCommand(const Options& options);
Report DbListCommand(const Options& options);
Report DbMergeCommand(const Options& options);
Report DbExportCommand(const Options& options);
Report DbImportCommand(const Options& options);
Report DbPruneCommand(const Options& options);
Report DbCheckCommand(const Options& options);
Report ServeCommand(const Options& options);
Report CredentialsCommand(const Options& options);
Report WorkersCommand(const Options& options);

}  // namespace tunesmith
