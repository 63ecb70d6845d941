#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "support/files.h"

namespace tunesmith {

struct ModelMetadata {
  std::string producer_name;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  int64_t version = 0;  // The greatest, as in ONNX Runtime, if the model has none.
  std::map<std::string, std::string> custom_metadata_map;
};

struct DeclaredPort {
  std::string name;
  int element_type = 0;  // ONNX's number, or zero.
  bool has_rank = false;
  std::vector<int64_t> sizes;      // Negative where open.
  std::vector<std::string> names;  // Of its dimensions. Some are empty.
};

// What a model's file says of itself, which takes no import to read.
struct ModelOutline {
  ModelMetadata metadata;

  std::vector<DeclaredPort> inputs;  // Without the weights.
  std::vector<DeclaredPort> outputs;
  // The names of inputs' dimensions, by each of their names and denotations.
  std::map<std::string, std::set<std::string>> free_dimensions;

  std::set<std::string> external_files;  // Relative to the model's folder.
};

ModelOutline ReadOutline(const Path& path);

}  // namespace tunesmith
