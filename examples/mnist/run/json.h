#pragma once

#include <c10/util/Exception.h>
#include <liestack/io/atomic_write.h>
#include <nlohmann/json.hpp>

#include <fstream>

namespace mnist {

using Json = nlohmann::ordered_json;

/// Empty if the file is missing or damaged.
inline Json json_or_nothing(const std::filesystem::path& path) {
  const Json json = Json::parse(std::ifstream(path), nullptr, /*allow_exceptions=*/false);
  return json.is_object() ? json : Json::object();
}

inline Json read_json(const std::filesystem::path& path) {
  Json json = json_or_nothing(path);
  TORCH_CHECK(!json.empty(), path, " is missing or damaged: start again with --overwrite");
  return json;
}

inline void write_json(const std::filesystem::path& path, const Json& json) {
  liestack::write_atomically(path, json.dump(2) + "\n");
}

} // namespace mnist
