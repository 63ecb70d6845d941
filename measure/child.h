#pragma once

namespace tunesmith {

// The argument that makes tune-worker the child of a LocalMeasurer.
constexpr char kChildFlag[] = "--internal-child";

// Measures the jobs that arrive on standard input, until the parent goes away.
void ServeParent();

}  // namespace tunesmith
