#pragma once

#include <string>
#include <string_view>
#include <vector>

// A model decides how many names a message holds, and how long they are.
namespace tunesmith {

// The first dozen of `parts`, and how many more there are.
std::string JoinSome(const std::vector<std::string>& parts, std::string_view separator);

// `message` cut to fit a screen. A long line loses its middle, since the cause is at its end.
std::string Abridged(std::string_view message);

}  // namespace tunesmith
