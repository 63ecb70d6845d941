#pragma once

#include "client/report/html.h"

// What Tunesmith's pages have in common.
namespace tunesmith {

// It has no script, and loads nothing.
Html Document(const std::string& title, const Html& more_head, const Html& body);

// An item of a list of the class "figures".
Html Figure(const std::string& value, const std::string& meaning);

Html Section(std::string_view heading, const Html& content, const std::string& note);

}  // namespace tunesmith
