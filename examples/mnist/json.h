#pragma once

#include <c10/util/Exception.h>
#include <liestack/io/atomic_write.h>
#include <nlohmann/json.hpp>

#include <fstream>

namespace mnist {

using Json = nlohmann::ordered_json;

inline Json read_json(const std::filesystem::path& path) {
  std::ifstream file(path);
  Json json = Json::parse(file, nullptr, /*allow_exceptions=*/false);
  TORCH_CHECK(json.is_object(), path, " is missing or damaged: start again with --overwrite");
  return json;
}

inline void write_json(const std::filesystem::path& path, const Json& json) {
  liestack::write_atomically(path, json.dump(2) + "\n");
}

} // namespace mnist
