#include "liestack/io/checkpoint.h"

#include "io/archive.h"
#include "stiefel/matrices.h"

#include <fmt/format.h>

#include <array>
#include <charconv>

namespace liestack {
namespace {

constexpr std::array<std::string_view, 3> kStackKindNames{"encoder", "classifier", "autoencoder"};

std::string tag_key(const std::string& tensor_name) {
  return tensor_name + ".orthonormal";
}

detail::Archive archive_of(std::string content, const torch::nn::Module& module) {
  detail::Archive archive{std::move(content), {}, detail::tensors_of(module)};
  for (const auto& [name, tensor] : archive.tensors) {
    if (const int64_t stack = detail::tagged_stack(tensor); stack > 0) {
      archive.text[tag_key(name)] = std::to_string(stack);
    }
  }
  return archive;
}

int64_t saved_tag(const detail::Archive& archive, const std::string& name) {
  const auto found = archive.text.find(tag_key(name));
  if (found == archive.text.end()) {
    return 0;
  }
  const std::string& text = found->second;
  const at::Tensor& tensor = archive.tensors.at(name);
  int64_t stack = 0;
  std::from_chars(text.data(), text.data() + text.size(), stack);
  TORCH_CHECK(stack > 0 && tensor.dim() >= 2 && tensor.size(0) % stack == 0, "the saved tag \"",
              text, "\" does not fit \"", name, "\"");
  return stack;
}

Stack stack_of(detail::Archive& archive) {
  std::vector<Dense> layers;
  const auto key = [&](const char* name) { return fmt::format("{}.{}", layers.size(), name); };
  while (archive.tensors.contains(key("weight"))) {
    const at::Tensor& weight = archive.tensors[key("weight")];
    detail::set_tagged_stack(weight, saved_tag(archive, key("weight")));
    layers.emplace_back(
        DenseOptions(weight, archive.tensors[key("bias")])
            .centre(archive.tensors[key("centre")])
            .gain(archive.tensors[key("gain")])
            .activation(activation_named(archive.text[key("activation")]))
            .input_activation(activation_named(archive.text[key("input_activation")])));
  }
  const auto* const kind = std::ranges::find(kStackKindNames, archive.text["kind"]);
  TORCH_CHECK(kind != kStackKindNames.end(), "unknown kind \"", archive.text["kind"], "\"");
  return Stack(StackOptions(layers, static_cast<StackKind>(kind - kStackKindNames.begin())));
}

} // namespace

void save_stack(const Stack& stack, const std::filesystem::path& path) {
  detail::Archive archive = archive_of("stack", *stack);
  archive.text["kind"] = kStackKindNames.at(static_cast<size_t>(stack->kind()));
  for (size_t i = 0; i < stack->layers().size(); ++i) {
    const Dense& layer = stack->layers()[i];
    archive.text[fmt::format("{}.activation", i)] = name_of(layer->activation);
    archive.text[fmt::format("{}.input_activation", i)] = name_of(layer->input_activation);
  }
  detail::write_archive(archive, path);
}

Stack load_stack(const std::filesystem::path& path) {
  detail::Archive archive = detail::read_archive(path, {"stack"});
  try {
    return stack_of(archive);
  } catch (const c10::Error& error) {
    C10_THROW_ERROR(Error, c10::str(path, " is damaged: ", error.msg()));
  }
}

void save_weights(const torch::nn::Module& module, const std::filesystem::path& path) {
  detail::write_archive(archive_of("weights", module), path);
}

void load_weights(torch::nn::Module& module, const std::filesystem::path& path) {
  const detail::Archive archive = detail::read_archive(path, {"weights", "stack"});
  const detail::NamedTensors targets = detail::tensors_of(module);
  std::map<std::string, int64_t> tags;
  for (const auto& [name, tensor] : archive.tensors) {
    tags[name] = saved_tag(archive, name);
  }
  detail::restore(targets, archive.tensors, path.string());
  for (const auto& [name, target] : targets) {
    if (tags[name] > 0) {
      detail::set_tagged_stack(target, tags[name]);
    }
  }
}

Checkpointer checkpoint_file(const std::filesystem::path& path) {
  const auto load = [path] {
    return std::filesystem::exists(path) ? detail::read_archive(path, {"snapshot"}).tensors
                                         : Snapshot();
  };
  const auto save = [path](const Snapshot& snapshot) {
    detail::write_archive({"snapshot", {}, snapshot}, path);
  };
  return {load, save};
}

} // namespace liestack
