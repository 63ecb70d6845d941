#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace tunesmith {

// A flag with a value. A name without a dash is that of an argument, which is required unless it is
// declared through Arguments.
struct CommandFlag {
  std::string name;
  std::string value;  // What --help shows in its place. Shell completion knows FILE and DIR.
  std::string help;
  bool required = false;
};

// The flags of one command. What they are stored in has to stay where it is until they are parsed.
class Flags {
 public:
  Flags(const std::string& command, const std::string& summary, const std::string& footer);
  ~Flags();

  void Version(const std::string& text);

  void Switch(const std::string& name, const std::string& help, bool& value);
  void Switch(const std::string& name, const std::string& help, std::function<void()> set);
  void Exclude(const std::string& name, const std::string& other);

  // An empty value is a usage error. Of a flag that is repeated, the last counts.
  void Value(const CommandFlag& flag, const std::function<void(const std::string&)>& take);

  // For a string or a path, or an optional one.
  template <typename Text>
  void Store(const CommandFlag& flag, Text& destination) {
    Value(flag, [&destination](const std::string& text) { destination = text; });
  }

  void Repeatable(const CommandFlag& flag, std::vector<std::string>& values);

  void Arguments(const CommandFlag& flag, std::vector<std::string>& values);  // Any number.

  // For what depends on several flags.
  void AfterParsing(std::function<void()> finish) { finishers_.push_back(std::move(finish)); }

  // False if the arguments asked only for help or the version, which has then been printed.
  bool Parse(const std::vector<std::string>& arguments);

  bool WasGiven(const std::string& name) const;
  bool json() const { return json_; }  // Every command has --json.

 private:
  std::unique_ptr<CLI::App> app_;
  std::vector<std::function<void()>> finishers_;
  bool json_ = false;
};

}  // namespace tunesmith
