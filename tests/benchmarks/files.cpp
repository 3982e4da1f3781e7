// The time to write and read a model of 100 MB, against torch::save and torch::load of it.
#include "suites.h"
#include "timing.h"

#include <ATen/Parallel.h>
#include <liestack/io/checkpoint.h>
#include <liestack/io/torchscript.h>
#include <torch/serialize.h>

namespace bench {
namespace {

void time_file(benchmark::State& state, const std::string& operation) {
  at::set_num_threads(1);
  std::vector<liestack::Dense> layers;
  while (layers.size() < 4) {
    layers.emplace_back(liestack::DenseOptions(at::randn({2500, 2500}), at::randn({2500})));
  }
  liestack::Stack stack(liestack::StackOptions(layers, liestack::StackKind::Encoder));
  const std::string ours = "benchmark-ours.pt";
  const std::string torchs = "benchmark-torch.pt";
  const Action save = [&] { liestack::save_stack(stack, ours); };
  const Action torch_save = [&] { torch::save(stack, torchs); };
  const Action torch_load = [&] { torch::load(stack, torchs); };
  save();
  torch_save();
  const std::map<std::string, std::pair<Action, Action>> operations{
      {"save_stack", {save, torch_save}},
      {"export", {[&] { liestack::export_torchscript(stack, ours); }, torch_save}},
      {"load_stack", {[&] { liestack::load_stack(ours); }, torch_load}},
      {"load_weights", {[&] { liestack::load_weights(*stack, ours); }, torch_load}}};
  report_ratio(state, operations.at(operation).first, operations.at(operation).second);
  std::filesystem::remove(ours);
  std::filesystem::remove(torchs);
}

} // namespace

void add_files() {
  for (const std::string operation : {"save_stack", "export", "load_stack", "load_weights"}) {
    add("files/" + operation, [=](auto& state) { time_file(state, operation); })->Iterations(7);
  }
}

} // namespace bench
