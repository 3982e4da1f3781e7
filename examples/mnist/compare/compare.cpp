#include "cluster.h"
#include "commands.h"
#include "compare/report.h"
#include "description.h"

#include <fmt/format.h>

namespace mnist {

void compare(bool quick, const Places& places) {
  constexpr int64_t kQuickImages = 12'000;
  Dataset data = load_dataset(places.data, places.set, usable_device(places.device));
  if (quick) {
    data.train = data.train.balanced_sample(std::min(kQuickImages, data.train.size()), 0);
  }
  const auto widths = quick ? std::vector<int64_t>{128, 64} : std::vector<int64_t>{256, 128};
  TORCH_CHECK(data.train.images.size(1) >= widths[0], "compare needs images of at least ",
              widths[0], " pixels, got ", data.train.images.size(1));
  liestack::RunDescription description;
  add_data(description.add("quick", quick), data);
  Study study{data, data.for_validation(), quick ? 1U : 3U, widths,
              Results(places.out, description, data, places.overwrite)};

  for (const auto experiment :
       {run_iteration_experiment, run_rule_experiment, run_label_experiment}) {
    experiment(study);
    study.results.write_csv();
  }
  fmt::print("drawing pictures\n");
  liestack::write_atomically(places.out / "report.html", report(study, gallery(study)));
  fmt::print("wrote {}\n", (places.out / "report.html").string());
}

} // namespace mnist
