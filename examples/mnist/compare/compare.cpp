#include "commands/commands.h"
#include "compare/report.h"
#include "run/cluster.h"
#include "run/description.h"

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
  const std::vector<int64_t> as_in_paper{10, 15, 20, 25, 30, 35, 40, 45, 50, 100, 200, 300, 400};
  Study study{.data = data,
              .validation = data.for_validation(),
              .is_quick = quick,
              .seeds = quick ? 1U : 3U,
              .widths = widths,
              .full_batch_width = quick ? 100 : 200,
              .iterations = quick ? std::vector<int64_t>{10, 15, 25, 50, 100} : as_in_paper,
              .results = Results(places.out, description, data, places.overwrite)};

  for (const auto experiment : {test_lie_paper, test_rbm_paper}) {
    experiment(study);
    study.results.write_csv();
  }
  fmt::print("drawing pictures\n");
  liestack::write_atomically(places.out / "report.html", report(study, gallery(study)));
  fmt::print("wrote {}\n", (places.out / "report.html").string());
}

} // namespace mnist
