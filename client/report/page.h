#pragma once

#include "client/report/findings.h"
#include "client/report/html.h"

namespace tunesmith {

// A whole document, which has no script and loads nothing.
Html ReportPage(const std::string& title, const Workspace& workspace, const Findings& findings);

}  // namespace tunesmith
