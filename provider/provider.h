#pragma once

#include <exception>
#include <map>
#include <memory>

#include "provider/compiled_part.h"
#include "provider/division.h"

namespace tunesmith::provider {

// Tunesmith's share of one session of ONNX Runtime.
//
// A part is compiled before it is claimed. ONNX Runtime takes no node back, so this is what lets it
// run a part that fails to compile.
class Provider : public OrtEp {
 public:
  Provider(Options options, const OrtLogger& logger, int release);

 private:
  void Claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo& claims);
  void CompileAndClaim(Ort::ConstGraph graph, OrtEpGraphSupportInfo& claims);
  // Returns the request that gave the library.
  cache::Request Load(const Division::Part& part, Ort::ConstGraph graph);
  void LoadFrom(const cache::Request& request, const Division::Part& part);
  CompiledPart* HandOver(Ort::ConstGraph part, Ort::ConstNode fused);

  void Log(OrtLoggingLevel level, const std::string& message) const;

  Options options_;
  Ort::Logger logger_;
  int release_;
  std::map<size_t, std::unique_ptr<CompiledPart>> claimed_;  // By the id of one of their nodes.
  std::exception_ptr mistake_;                               // In the options.
};

}  // namespace tunesmith::provider
