#pragma once

#include "client/report/findings.h"
#include "client/report/html.h"

// Inline SVG, which takes its colours from the page's style sheet.

namespace tunesmith {

// The model's time against the time spent on tuning it. There has to be a history.
Html HistoryChart(const std::vector<Milestone>& history);

// Each kernel's speed against its arithmetic per byte. There has to be a roofline. A kernel links
// to the element "kernel-N", where N is its place in the list, from 1.
Html RooflineChart(const Findings& findings);

// A mark for each candidate's time, from the chosen one's at the left to four times that.
Html CandidateStrip(const KernelFindings& kernel);

}  // namespace tunesmith
