#include "compiler/from_key.h"

#include <algorithm>

#include "compiler/keys/limits.h"
#include "compiler/keys/rebuild.h"
#include "compiler/keys/short_form.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr char kSpaces[] = " \t\r\n";

std::string_view Trimmed(std::string_view text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

// What text may have been before it was wrapped. A mail program breaks a line at a space, and a
// terminal anywhere. A copy from that may then have lost the spaces at the ends of its lines.
std::vector<std::string> Unwrapped(std::string_view text) {
  constexpr size_t kMostGuesses = 10;
  const std::vector<std::string> lines = Split(text, "\r\n");
  std::vector<std::string> readings = {Join(Split(text, kSpaces), " "), Join(lines, "")};
  for (size_t spaces = 0; lines.size() <= kMostGuesses && spaces * 2 < 1U << lines.size();
       ++spaces) {
    std::string& joined = readings.emplace_back(Trimmed(lines[0], kSpaces));
    for (size_t line = 1; line < lines.size(); ++line)
      joined.append((spaces >> (line - 1)) % 2, ' ').append(Trimmed(lines[line], kSpaces));
  }
  return readings;
}

}  // namespace

Workload WorkloadOfKey(std::string_view key) {
  ExpectShortText(key);
  const std::optional<WorkloadKey> parsed = ParseWorkloadKey(key);
  if (!parsed) {
    Refuse(
        "it is not the text of a key\n  `tune tasks --json` and `tune db list --json` print whole "
        "ones");
  }
  ExpectWithinLimits(*parsed);
  Workload workload = Rebuild(*parsed);
  ExpectWithinLimits(workload);
  return workload;
}

Workload WorkloadOfText(std::string_view text, Passes passes) {
  ExpectShortText(text);
  text = Trimmed(text, " \t\r\n'\"`");
  if (text.find('(') == std::string_view::npos) return WorkloadOfKey(KeyOfShortForm(text, passes));
  std::optional<UserError> refusal;
  for (const std::string& reading : Unwrapped(text)) {
    try {
      if (ParseWorkloadKey(reading)) return WorkloadOfKey(reading);
    } catch (const UserError& error) {
      if (!refusal) refusal = error;
    }
  }
  if (refusal) Refuse("{}", refusal->what());
  return WorkloadOfKey(text);
}

}  // namespace tunesmith
