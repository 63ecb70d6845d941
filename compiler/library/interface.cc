#include "compiler/library/interface.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "support/text.h"

namespace tunesmith {

std::string_view DlpackHeader();  // Embedded by the build.

namespace {

using Json = nlohmann::ordered_json;

constexpr int kAbi = 1;

constexpr std::string_view kHeader = R"(/* A model compiled by Tunesmith for {target}.
 *
{ports} */
#ifndef TUNESMITH_MODEL_{name}_H_
#define TUNESMITH_MODEL_{name}_H_

#include <stddef.h>

#if !defined(DLPACK_DLPACK_H_) && defined(__has_include)
#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#elif __has_include("dlpack.h")
#include "dlpack.h"
#endif
#endif

/* A copy of DLPack's header (Apache License 2.0) for programs that have none. */
{dlpack}
#ifdef __cplusplus
extern "C" {{
#endif

typedef struct {name}_session {name}_session;

/* JSON: the name, type and shape of each input and output. */
const char* {name}_signature(void);

/* With 0 threads, uses as many as the model was compiled for, capped by the usable cores.
 * Returns NULL on error. Create sessions after fork. */
{name}_session* {name}_create(int threads);

/* Runs the model on dense, row-major tensors in the order above, and returns 0 on success. Fills
 * in `outputs` with memory that the session owns until its next run. A session takes one call at
 * a time, from any thread. */
int {name}_run({name}_session* session, const DLTensor* inputs, size_t n_inputs,
    DLTensor* outputs, size_t n_outputs);

void {name}_destroy({name}_session* session);

/* Why the calling thread's last failed call failed. */
const char* {name}_last_error(void);

#ifdef __cplusplus
}}
#endif

#endif
)";

Json Describe(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    Json shape = Json::array();
    for (const Expr& dim : port.value->shape)
      shape.push_back(AsInteger(dim) ? Json(*AsInteger(dim)) : Json());
    list.push_back({{"name", port.name}, {"dtype", Name(port.value->dtype)}, {"shape", shape}});
  }
  return list;
}

// Only characters that can neither end a comment nor form a trigraph or a line splice are kept.
std::string ForComment(std::string name) {
  std::ranges::replace_if(
      name,
      [](unsigned char c) {
        return std::isalnum(c) == 0 && std::string_view("_:./- ").find(c) == std::string::npos;
      },
      '_');
  return name;
}

std::string ListPorts(std::string_view kind, const std::vector<Port>& ports) {
  std::string lines;
  for (const Port& port : ports) {
    std::vector<std::string> dims;
    for (const Expr& dim : port.value->shape)
      dims.push_back(AsInteger(dim) ? ToString(dim) : "any");
    lines += fmt::format(" * {}[{}]: \"{}\", {} [{}]\n", kind, &port - ports.data(),
                         ForComment(port.name), Name(port.value->dtype), Join(dims, ", "));
  }
  return lines;
}

}  // namespace

void CheckPrefix(const std::string& prefix) {
  const bool plain =
      std::ranges::all_of(prefix, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
  if (!plain || prefix.empty() || std::isdigit(prefix[0]) != 0) {
    Fail(Status::kUsage,
         "--name {} is not a C identifier\n  use letters, digits and _, and no digit first",
         Quoted(prefix));
  }
}

std::string Signature(const Graph& graph, const Target& target, const std::string& prefix) {
  const Json signature = {{"abi", kAbi},
                          {"name", prefix},
                          {"target", target.name},
                          {"threads", target.threads},
                          {"inputs", Describe(graph.inputs)},
                          {"outputs", Describe(graph.outputs)}};
  return signature.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string Header(const Graph& graph, const Target& target, const std::string& prefix) {
  return fmt::format(
      fmt::runtime(kHeader), fmt::arg("name", prefix), fmt::arg("target", target.name),
      fmt::arg("ports", ListPorts("inputs", graph.inputs) + ListPorts("outputs", graph.outputs)),
      fmt::arg("dlpack", DlpackHeader()));
}

}  // namespace tunesmith
