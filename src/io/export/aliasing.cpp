#include "io/export/aliasing.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>

namespace liestack::detail {
namespace {

bool addresses_memory(const torch::jit::Node* node) {
  const std::string_view name = node->kind().toUnqualString();
  return name.starts_with("as_strided") || name == "_reshape_alias";
}

bool views_or_copies(const torch::jit::Node* node) {
  static const std::set<std::string_view> names{"contiguous", "flatten", "ravel", "reshape",
                                                "reshape_as"};
  return names.contains(node->kind().toUnqualString());
}

/// The earliest tensors with which one shares its memory for certain, and perhaps.
struct MemoryOrigin {
  const torch::jit::Value* certain;
  const torch::jit::Value* possible;
};

} // namespace

bool values_follow_strides(const torch::jit::Graph& trace) {
  std::map<const torch::jit::Value*, MemoryOrigin> origins;
  const auto origin_of = [&](const torch::jit::Value* value) {
    return origins.try_emplace(value, MemoryOrigin{value, value}).first->second;
  };
  std::set<const torch::jit::Value*> in_doubt;
  const auto is_in_doubt = [&](const torch::jit::Value* value) {
    return in_doubt.contains(origin_of(value).certain);
  };
  const auto write_to = [&](const MemoryOrigin& target) {
    for (const auto& [value, other] : origins) {
      if (other.possible == target.possible && other.certain != target.certain) {
        in_doubt.insert(other.certain);
      }
    }
  };
  for (const torch::jit::Node* node : trace.nodes()) {
    if (addresses_memory(node) || std::ranges::any_of(node->inputs(), is_in_doubt)) {
      return true;
    }
    const c10::FunctionSchema* schema = node->kind().is_aten() ? node->maybeSchema() : nullptr;
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      const c10::AliasInfo* alias = schema != nullptr && i < schema->arguments().size()
                                        ? schema->arguments()[i].alias_info()
                                        : nullptr;
      if (alias == nullptr && node->kind() != c10::prim::ListUnpack) {
        continue;
      }
      const MemoryOrigin origin = origin_of(node->input(i));
      if (alias != nullptr && alias->isWrite()) {
        write_to(origin);
      }
      for (const torch::jit::Value* output : node->outputs()) {
        origins[output] = {views_or_copies(node) ? output : origin.certain, origin.possible};
      }
    }
  }
  return std::ranges::any_of(trace.outputs(), is_in_doubt);
}

} // namespace liestack::detail
