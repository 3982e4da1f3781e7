#include "commands/commands.h"
#include "draw/chart.h"
#include "model/robustness.h"
#include "run/cluster.h"
#include "run/run_folder.h"

#include <fmt/format.h>
#include <liestack/io/checkpoint.h>
#include <liestack/support/errors.h>
#include <liestack/train/certificate.h>

#include <array>

namespace mnist {
namespace {

namespace fs = std::filesystem;

constexpr std::array kColours{"#0050a0", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#111111"};
constexpr std::array kPrintedRadii{0.0, 0.5, 1.0, kUsualRadius, 2.0};

liestack::Stack load_classifier(const fs::path& path, const Split& test) {
  liestack::Stack stack = nullptr;
  try {
    stack = liestack::load_stack(path);
  } catch (const c10::Error& error) {
    TORCH_CHECK(false, "--model takes the stack.pt of a run: ", error.msg());
  }
  TORCH_CHECK(stack->kind() == liestack::StackKind::Classifier &&
                  stack->layers().front()->inputs() == test.images.size(1) &&
                  stack->layers().back()->outputs() >= test.classes(),
              path, " is no classifier of ", test.images.size(1), " pixels and ", test.classes(),
              " classes");
  stack->to(test.images.device(), at::kFloat);
  return stack;
}

// Every run calls its file stack.pt, so the folder tells them apart.
std::string name_of_model(const fs::path& path) {
  return (path.filename() == "stack.pt"
              ? fs::absolute(path).lexically_normal().parent_path().filename()
              : path.stem())
      .string();
}

Series accuracy_by_radius(Series line, const at::Tensor& distances) {
  for (int step = 0; step <= 60; ++step) {
    const double percent = 100 * share_beyond(distances, step / 20.0);
    line.points[step / 20.0] = {percent, percent, percent};
  }
  fmt::print("{}:", line.name);
  for (const double radius : kPrintedRadii) {
    fmt::print("  {:.2f}% at {}", 100 * share_beyond(distances, radius), radius);
  }
  fmt::print("\n");
  return line;
}

// Undefined, with the reason printed, for a stack without a bound.
at::Tensor radii_if_any(const liestack::Stack& stack, const Split& test, const std::string& name) {
  try {
    return liestack::certified_radius(stack, test.images);
  } catch (const liestack::NotCertifiableError&) {
    fmt::print("{} has no certificate, which needs orthonormal layers without gains, as from "
               "--recipe certified\n",
               name);
    return {};
  }
}

} // namespace

void certify(const std::vector<fs::path>& models, const Places& places) {
  const fs::path picture = places.out / "robustness.svg";
  TORCH_CHECK(places.overwrite || !fs::exists(picture), picture,
              " exists: choose another --out, or pass --overwrite");
  const Split test =
      load_split(find_files(places.data, places.set, "test"), usable_device(places.device));
  std::vector<liestack::Stack> stacks;
  stacks.reserve(models.size());
  for (const fs::path& path : models) {
    stacks.push_back(load_classifier(path, test));
  }
  create_out_folder(places.out);

  std::vector<Series> lines;
  for (size_t i = 0; i < models.size(); ++i) {
    const std::string name = name_of_model(models[i]);
    const char* colour = kColours.at(i % kColours.size());
    const at::Tensor found = searched_distances(stacks[i], test.images);
    if (const at::Tensor radii = radii_if_any(stacks[i], test, name); radii.defined()) {
      lines.push_back(
          accuracy_by_radius({name + ", proven", {}, colour}, where_right(stacks[i], test, radii)));
      const auto closest = (found / radii).min().item<double>();
      TORCH_CHECK(closest > 1, "the search changed a class inside a certified radius of ", name,
                  ", at ", closest, " times it: this is a fault in liestack");
      fmt::print("{}: no class changed within {:.3f} times its certified radius\n", name, closest);
    }
    lines.push_back(accuracy_by_radius({name + ", searched", {}, colour, /*dashed=*/true},
                                       where_right(stacks[i], test, found)));
  }
  liestack::write_atomically(
      picture,
      draw_chart({"Euclidean length of the change to the image", "test accuracy, %"}, lines));
  fmt::print("wrote {}\n", picture.string());
}

} // namespace mnist
