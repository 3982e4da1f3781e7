#include "compare/report.h"

#include "compare/html.h"

#include <ATen/Parallel.h>
#include <fmt/format.h>

namespace mnist {
namespace {

struct Look {
  std::string title, colour;
};

Look look_of(const std::string& method) {
  static const std::map<std::string, Look> looks{
      {"sae", {"Stacked autoencoder", "#e69f00"}},
      {"lie-paper", {"Lie, paper's form", "#56b4e9"}},
      {"lie", {"Lie, with centring and gains", "#0050a0"}},
      {"none", {"Random orthonormal start", "#909090"}},
      {"plain", {"Ordinary ReLU network", "#111111"}},
      {"rbm-cd", {"RBM, CD", "#009e73"}},
      {"rbm-reba", {"RBM, REBA", "#d55e00"}},
      {"rbm-hybrid", {"RBM, hybrid", "#cc79a7"}},
      {"rbm-pcd", {"RBM, persistent CD", "#009e73"}}};
  return looks.at(method);
}

std::string figures(const std::string& content) {
  return "<div class=\"figures\">\n" + content + "</div>\n";
}

std::string cell(const Results& results, const Trial& at, const std::string& metric,
                 int decimals = 2) {
  const auto curve = results.curve(at.experiment, at.method, metric);
  return curve.contains(at.setting) ? html::number(curve.at(at.setting), decimals) : "–";
}

std::string iteration_section(const Results& results) {
  const auto line = [&](const std::string& method, bool tuned) {
    return Series{title_of(method) + (tuned ? "" : ", not fine-tuned"),
                  results.curve("iterations", method, tuned ? "after" : "before"),
                  look_of(method).colour, !tuned};
  };
  std::vector<Series> by_iterations;
  std::vector<Series> by_time;
  std::vector<std::vector<std::string>> rows{
      {"At 400 iterations", "Not fine-tuned, %", "Fine-tuned, %", "Seconds"}};
  for (const std::string method : kIterationMethods) {
    by_iterations.push_back(line(method, true));
    by_time.push_back({title_of(method), {}, look_of(method).colour});
    for (const auto& [iterations, seconds] : results.curve("iterations", method, "seconds")) {
      by_time.back().points[seconds.mean] = by_iterations.back().points.at(iterations);
    }
    const Trial last{"iterations", method, 400};
    rows.push_back({title_of(method), cell(results, last, "before"), cell(results, last, "after"),
                    cell(results, last, "seconds", 1)});
  }
  const Axes axes{"iterations", "test accuracy, %", true, 60};
  const Axes close_up{"iterations", "test accuracy, %", true, 80};
  return R"(<h2>Yang et al.'s figures</h2>
<p>The paper does not define an iteration. Here it is one update on 500 images, and each stage gets
that many: each layer's pretraining, the softmax, and fine-tuning. Every point is a run of its own,
whose rates fall linearly to zero. Rates were chosen at 50 iterations, those of pretraining by
reconstruction error. The paper's form has no
centring and no gain, and pretrains by plain geodesic descent; all methods fine-tune with Adam. The
controls skip stages, so the last chart compares by time. Rates are tuned for accuracy alone, and a
longer geodesic step takes longer to compute.</p>
)" +
         figures(html::chart("Figure 1: the stacked autoencoder", axes,
                             {line("sae", true), line("sae", false), line("plain", true)}) +
                 html::chart("Figure 2: the Lie stack", axes,
                             {line("lie-paper", true), line("lie-paper", false), line("lie", true),
                              line("lie", false), line("none", true), line("none", false)}) +
                 html::chart("Figure 3: all methods, fine-tuned", close_up, by_iterations) +
                 html::chart("The same runs by wall time",
                             {"seconds, all stages", "test accuracy, %", true, 80}, by_time)) +
         html::table(rows);
}

std::string rule_section(const Results& results) {
  std::string charts;
  for (const int layer : {1, 2}) {
    std::vector<Series> lines;
    for (const std::string method : kRuleMethods) {
      for (const int k : kGibbsSteps) {
        Series line{
            fmt::format("{}, k = {}", title_of(method), k), {}, look_of(method).colour, k > 1};
        for (int epoch = 1; epoch <= kRuleEpochs; ++epoch) {
          line.points[epoch] =
              results.curve("rules", method, fmt::format("layer {} epoch {} error", layer, epoch))
                  .at(k);
        }
        if (layer == 2 || method != "rbm-hybrid") {
          lines.push_back(line);
        }
      }
    }
    charts += html::chart(
        layer == 1 ? "Reconstruction by the first layer" : "Reconstruction through both layers",
        {fmt::format("epoch of layer {}", layer), "squared error per test image"}, lines);
  }
  std::vector<std::vector<std::string>> rows{{"Rule", "k", "Error through both layers",
                                              "Softmax on codes, %", "Fine-tuned, %",
                                              "Pretraining, s"}};
  for (const int k : kGibbsSteps) {
    for (const std::string method : kRuleMethods) {
      const Trial at{"rules", method, static_cast<double>(k)};
      rows.push_back({title_of(method), std::to_string(k),
                      cell(results, at, fmt::format("layer 2 epoch {} error", kRuleEpochs)),
                      cell(results, at, "before"), cell(results, at, "after"),
                      cell(results, at, "pretraining seconds", 0)});
    }
  }
  for (const std::string method : {"none", "plain"}) {
    const Trial at{"rules", method, 0};
    rows.push_back(
        {title_of(method), "–", "–", cell(results, at, "before"), cell(results, at, "after"), "–"});
  }
  return R"(<h2>Golovko and Kroshchanka: CD against REBA</h2>
<p>Five epochs per layer, then five of fine-tuning. CD samples its hidden states and REBA samples
nothing. The hybrid is CD in the first layer and REBA in the second. Rates were chosen in runs of one
epoch, those of pretraining by the softmax on the codes.</p>
)" + figures(charts) +
         html::table(rows);
}

std::string label_section(const Results& results) {
  std::vector<std::vector<std::string>> rows{{"Test accuracy, %"}};
  for (const std::string method : kLabelMethods) {
    rows.push_back({title_of(method)});
    rows.front().resize(1);
    for (const auto& [labels, accuracy] : results.curve("labels", method, "after")) {
      rows.front().push_back(fmt::format("{} labels", labels));
      rows.back().push_back(html::number(accuracy));
    }
  }
  return R"(<h2>Few labels</h2>
<p>Five epochs of pretraining on all training images, then fine-tuning on an even sample of the labels
for 300 steps, or on all of them for 6 epochs, with input dropout 0.2 and label smoothing 0.1. Each
seed draws its own sample. The rates were chosen with all validation labels, which a user with 100
labels would not have.</p>
)" + html::table(rows);
}

} // namespace

std::string title_of(const std::string& method) {
  return look_of(method).title;
}

std::string report(const Study& study, const std::string& pictures) {
  const Dataset& data = study.data;
  const std::string introduction = fmt::format(
      R"(<p>{} training and {} test images; {} seed(s), with bands and small figures for their range.
Every network has the widths {}-{}-{} under the same unconstrained softmax, and sigmoid units
unless it says ReLU. Each method's rates were chosen on {} held-out training images, in steps of a
factor of 3; results.csv lists every trial. Times are for {} with {} thread(s).</p>
)",
      data.train.size(), data.test.size(), study.seeds, data.train.images.size(1), study.widths[0],
      study.widths[1], study.validation.test.size(), data.train.images.device().str(),
      at::get_num_threads());
  return html::page("Two papers on layer-wise pretraining, put to the test",
                    introduction + "<h2>The Lie paper's claims</h2>\n" + verdicts(study.results) +
                        iteration_section(study.results) + rule_section(study.results) +
                        label_section(study.results) +
                        "<h2>What a first layer learns in five epochs</h2>\n" + figures(pictures) +
                        R"(<h2>Sources</h2>
<p>M. Yang, F. Li, L. Zhang and Z. Zhang, “Lie group impression for deep learning”, Information
Processing Letters, 2018. V. Golovko and A. Kroshchanka, “Theoretical notes on unsupervised learning
in deep neural networks”, IJCCI 2016. MNIST is by Y. LeCun, C. Cortes and C. Burges.</p>
)");
}

} // namespace mnist
