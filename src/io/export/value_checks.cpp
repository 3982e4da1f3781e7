#include "io/export/value_checks.h"

namespace liestack::detail {

bool admit_other_values(Pattern& pattern, Subject& subject, const Shape& shape) {
  return std::ranges::all_of(kOtherValues, [&](Values values) {
    const Graph graph = subject.probe(shape, values).graph;
    return !graph || pattern.admit(graph);
  });
}

bool check_values_stay_in_tensors(Subject& subject) {
  const Shape& shape = subject.inputs().shape();
  const Probe audited = subject.audit(ValueAudit::Reach::Operations);
  Pattern pattern(subject.probe(shape).graph);
  TORCH_CHECK(pattern.predicts(audited.graph),
              "two runs of the module on the example differ in their operations or numbers: it "
              "keeps a state between calls, or draws numbers outside torch. Nothing was written");

  const auto& found = audited.shapes_from_values;
  const auto first =
      std::ranges::find_if(found, [](const auto& each) { return !each.first.empty(); });
  TORCH_CHECK(admit_other_values(pattern, subject, shape),
              "the module's trace depends on its inputs' values, such as through ",
              first == found.end() ? "data_ptr(), an accessor, data() or work on other threads"
                                   : "the size of the result of " + first->first,
              ", and the file would hold them as constants. Nothing was written");
  for (size_t i = 0; i < found.size(); ++i) {
    const bool has_varied = std::ranges::any_of(kOtherValues, [&](Values values) {
      const Probe& other = subject.probe(shape, values);
      return other.graph && i < other.shapes_from_values.size() &&
             other.shapes_from_values[i] != found[i];
    });
    TORCH_CHECK(found[i].first.empty() || has_varied, "the size of the result of ", found[i].first,
                " depends on the inputs' values, and none that were tried changed it, so the file "
                "might hold it as a constant: give an example with more varied values, or use "
                "torch::where. Nothing was written");
  }
  // Last, because another thread that met hidden memory would end the process.
  subject.audit(ValueAudit::Reach::Memory);
  return first != found.end();
}

} // namespace liestack::detail
