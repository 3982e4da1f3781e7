// Usage: export_fixtures FOLDER. Writes each exported model, and what C++ computes with it, for
// test_python_export.py.
#include "io/export/models.h"

#include <ATen/Context.h>
#include <liestack/io/atomic_write.h>
#include <torch/csrc/jit/serialization/pickle.h>

int main(int /*argc*/, char** argv) {
  const std::filesystem::path folder = argv[1];
  const auto tuple = [](const auto& values) {
    return c10::ivalue::Tuple::create(std::vector<c10::IValue>(values.begin(), values.end()));
  };
  at::manual_seed(0);
  for (const std::string& name : test::export_model_names()) {
    const test::ExportModel model = test::make_export_model(name);
    model.write(folder / (name + ".pt"));
    std::vector<c10::IValue> calls;
    for (const auto& [batch, length] : test::kOtherSizes) {
      const std::vector<c10::IValue> arguments = model.arguments(batch, length);
      calls.emplace_back(
          c10::ivalue::Tuple::create(tuple(arguments), tuple(model.outputs(arguments))));
    }
    const std::vector<char> bytes = torch::jit::pickle_save(tuple(calls));
    liestack::write_atomically(folder / (name + ".calls"), {bytes.data(), bytes.size()});
  }
}
