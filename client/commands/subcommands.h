#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "client/commands/commands.h"

namespace tunesmith {

struct Subcommand {
  std::string_view name;  // Empty for `tune MODEL`.
  Command* command;
  std::string_view summary;
  std::string_view examples;  // One on each line.
};

// Takes the command's name out of the arguments. Without one, the command is `tune MODEL`.
const Subcommand& TakeSubcommand(std::vector<std::string>& arguments);

// What follows the flags in its --help. Shell completion reads the commands from it.
std::string HelpFooter(const Subcommand& subcommand);

}  // namespace tunesmith
