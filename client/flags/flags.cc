#include "client/flags/flags.h"

#include <CLI/CLI.hpp>

#include "support/error.h"
#include "support/text.h"

namespace tunesmith {
namespace {

bool IsArgument(const CommandFlag& flag) { return !flag.name.starts_with('-'); }

CLI::Option* Described(CLI::Option* option, const CommandFlag& flag) {
  return option->type_name(flag.value)->required(flag.required || IsArgument(flag));
}

}  // namespace

Flags::Flags(const std::string& command, const std::string& summary, const std::string& footer)
    : app_(std::make_unique<CLI::App>(summary, command)) {
  app_->footer(footer);
}

Flags::~Flags() = default;

void Flags::Version(const std::string& text) { app_->set_version_flag("--version", text); }

void Flags::Switch(const std::string& name, const std::string& help, bool& value) {
  app_->add_flag(name, value, help);
}

void Flags::Switch(const std::string& name, const std::string& help, std::function<void()> set) {
  app_->add_flag_callback(name, std::move(set), help);
}

void Flags::Exclude(const std::string& name, const std::string& other) {
  app_->get_option(name)->excludes(other);
}

void Flags::Value(const CommandFlag& flag, const std::function<void(const std::string&)>& take) {
  const auto check = [name = flag.name, take](const std::string& text) {
    if (text.empty()) Fail(Status::kUsage, "{} needs a value", name);
    take(text);
  };
  Described(app_->add_option_function<std::string>(flag.name, check, flag.help), flag)
      ->multi_option_policy(IsArgument(flag) ? CLI::MultiOptionPolicy::Throw
                                             : CLI::MultiOptionPolicy::TakeLast);
}

void Flags::Repeatable(const CommandFlag& flag, std::vector<std::string>& values) {
  Described(app_->add_option(flag.name, values, flag.help), flag)
      ->allow_extra_args(IsArgument(flag));
}

void Flags::Arguments(const CommandFlag& flag, std::vector<std::string>& values) {
  app_->add_option(flag.name, values, flag.help)->type_name(flag.value);
}

bool Flags::WasGiven(const std::string& name) const { return app_->count(name) > 0; }

bool Flags::Parse(const std::vector<std::string>& arguments) {
  Switch("--json", "Print the result as one JSON object", json_);
  try {
    app_->parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0)
      Fail(Status::kUsage, "{}\n  see `{} --help`", Printable(error.what()), app_->get_name());
    app_->exit(error);
    return false;
  }
  for (const std::function<void()>& finish : finishers_) finish();
  return true;
}

}  // namespace tunesmith
