#include "compare/report.h"

#include "compare/html.h"

#include <ATen/Parallel.h>
#include <fmt/format.h>

namespace mnist {
namespace {

struct Look {
  std::string title, colour;
};

Look look_of(std::string_view method) {
  static const std::map<std::string_view, Look> looks{
      {"sae", {"Stacked autoencoder", "#e69f00"}},
      {"lie-paper-descent", {"Lie, paper's form, descent", "#cc79a7"}},
      {"lie-paper", {"Lie, paper's form, L-BFGS", "#56b4e9"}},
      {"lie-descent", {"Lie, our form, descent", "#009e73"}},
      {"lie", {"Lie, our form", "#0050a0"}},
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

std::string iteration_charts(const Results& results) {
  std::vector<Series> autoencoder;
  std::vector<Series> lie_stacks;
  std::vector<Series> by_iterations;
  std::vector<Series> by_time;
  for (const Contender& contender : kContenders) {
    const auto [title, colour] = look_of(contender.name);
    const Series after{title, curve_of(results, contender, "after"), colour};
    by_iterations.push_back(after);
    by_time.push_back({title, {}, colour});
    for (const auto& [iterations, seconds] : curve_of(results, contender, "seconds")) {
      by_time.back().points[seconds.mean] = after.points.at(iterations);
    }
    if (contender.method.is_pretrained) {
      auto& lines = contender.method == kSae ? autoencoder : lie_stacks;
      lines.push_back(after);
      lines.push_back(
          {"The same, not fine-tuned", curve_of(results, contender, "before"), colour, true});
    }
  }
  const Axes axes{"iterations", "test accuracy, %", true, 60};
  return html::chart("Figure 1: the stacked autoencoder", axes, autoencoder) +
         html::chart("Figure 2: the Lie stack", axes, lie_stacks) +
         html::chart("Figure 3: all networks, fine-tuned",
                     {"iterations", "test accuracy, %", true, 80}, by_iterations) +
         html::chart("The same runs by wall time",
                     {"seconds, all stages", "test accuracy, %", true, 80}, by_time);
}

std::string iteration_section(const Study& study) {
  const auto longest = static_cast<double>(study.iterations.back());
  std::vector<std::vector<std::string>> rows{{fmt::format("At {} iterations, %", longest),
                                              "Softmax at decay 3e-3", "Fine-tuned",
                                              "Softmax at decay 1e-4", "Fine-tuned"}};
  for (const Contender& contender : kContenders) {
    rows.push_back({title_of(contender.name)});
    for (const double decay : {kHeavyDecay, kLightDecay}) {
      for (const char* metric : {"before", "after"}) {
        rows.back().push_back(
            cell(study.results, {full_batch_experiment(decay), contender.name, longest}, metric));
      }
    }
  }
  return fmt::format(R"(<h2>Yang et al.'s figures</h2>
<p>The paper gives no widths, and does not say what an iteration is. We infer that its baseline is
Stanford's UFLDL exercise on stacked autoencoders, which also runs for 400 iterations and gains 10
points from fine-tuning. So each network here has two hidden layers of {} sigmoid units, and an
iteration is one update from all the training images. Each stage gets that many: the pretraining of
each layer, the softmax, and fine-tuning. These runs have one seed.</p>
<p>The autoencoders are untied, with a sparsity target of 0.1, a penalty of 3 and a weight decay of
3e-3. In fine-tuning only the softmax decays. In the charts its decay is the exercise's 3e-3 for the
autoencoder, and 1e-4 for the other networks.</p>
<p>The paper's form of the Lie stack has no centring and no gains; ours has both. Every stage learns
by L-BFGS, except that “descent” pretrains and fine-tunes by the paper's geodesic descent. Its fixed
rate is chosen for each run, by the mean loss on a thirtieth of the training images. The second Lie layer
is square, so it has nothing to pretrain.</p>
)",
                     study.full_batch_width) +
         figures(iteration_charts(study.results)) + html::table(rows);
}

std::string rule_section(const Study& study) {
  const Results& results = study.results;
  std::string charts;
  for (const int layer : {1, 2}) {
    std::vector<Series> lines;
    for (const Method& method : kRuleMethods) {
      for (const int k : kGibbsSteps) {
        Series line{fmt::format("{}, k = {}", title_of(method.name), k),
                    {},
                    look_of(method.name).colour,
                    k > 1};
        for (int epoch = 1; epoch <= kRuleEpochs; ++epoch) {
          line.points[epoch] =
              results
                  .curve("rules", method.name, fmt::format("layer {} epoch {} error", layer, epoch))
                  .at(k);
        }
        if (layer == 2 || method != kRbmHybrid) {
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
    for (const Method& method : kRuleMethods) {
      const Trial at{"rules", method.name, static_cast<double>(k)};
      rows.push_back({title_of(method.name), std::to_string(k),
                      cell(results, at, fmt::format("layer 2 epoch {} error", kRuleEpochs)),
                      cell(results, at, "before"), cell(results, at, "after"),
                      cell(results, at, "pretraining seconds", 0)});
    }
  }
  for (const Method& method : kControls) {
    const Trial at{"rules", method.name, 0};
    rows.push_back({title_of(method.name), "–", "–", cell(results, at, "before"),
                    cell(results, at, "after"), "–"});
  }
  return fmt::format(R"(<h2>Golovko and Kroshchanka: CD against REBA</h2>
<p>The hidden layers have {} and {} units. Each learns for five epochs in small batches, and then
Adam fine-tunes for five. CD samples its hidden states and REBA samples nothing. The hybrid is CD in
the first layer and REBA in the second. Rates were chosen in runs of one epoch, those of pretraining
by the softmax on the codes.</p>
)",
                     study.widths[0], study.widths[1]) +
         figures(charts) + html::table(rows);
}

std::string label_section(const Results& results) {
  std::vector<std::vector<std::string>> rows{{"Test accuracy, %"}};
  for (const int64_t labels : kLabelCounts) {
    rows.front().insert(rows.front().end(),
                        {fmt::format("Softmax on {} labels", labels), "Fine-tuned"});
  }
  rows.front().emplace_back("Fine-tuned on all labels");
  for (const Contender& contender : kContenders) {
    if (contender.descends) {
      continue;
    }
    rows.push_back({title_of(contender.name)});
    for (const int64_t labels : kLabelCounts) {
      for (const char* metric : {"before", "after"}) {
        rows.back().push_back(
            cell(results, {"few labels", contender.name, static_cast<double>(labels)}, metric));
      }
    }
    rows.back().push_back(html::number(curve_of(results, contender, "after").rbegin()->second));
  }
  return R"(<h2>Few labels</h2>
<p>The layers are those of the longest pretraining above. The softmax and fine-tuning then get 100
iterations of L-BFGS each, on a sample of the labels that is even across classes. Each seed draws its
own sample. The softmax's decay was chosen for each network and each number of labels, with all the
validation labels, which a user with 100 labels would not have.</p>
)" + html::table(rows);
}

} // namespace

std::string title_of(std::string_view method) {
  return look_of(method).title;
}

std::map<double, Spread> curve_of(const Results& results, const Contender& contender,
                                  const std::string& metric) {
  return results.curve(full_batch_experiment(contender.decay()), contender.name, metric);
}

std::string report(const Study& study, const std::string& pictures) {
  const Dataset& data = study.data;
  const std::string introduction = fmt::format(
      R"(<p>There are {} training and {} test images. Bands and small figures show the range of {}
seed(s). Settings were chosen without the test images, on {} held-out training images unless a
section says otherwise, and results.csv lists every trial. Times are for {} with {} thread(s).</p>
)",
      data.train.size(), data.test.size(), study.seeds, study.validation.test.size(),
      data.train.images.device().str(), at::get_num_threads());
  return html::page("Two papers on layer-wise pretraining, put to the test",
                    introduction + "<h2>The Lie paper's claims</h2>\n" + verdicts(study) +
                        iteration_section(study) + label_section(study.results) +
                        rule_section(study) +
                        "<h2>What a first layer learns in five epochs</h2>\n" + figures(pictures) +
                        R"(<h2>Sources</h2>
<p>M. Yang, F. Li, L. Zhang and Z. Zhang, “Lie group impression for deep learning”, Information
Processing Letters, 2018. V. Golovko and A. Kroshchanka, “Theoretical notes on unsupervised learning
in deep neural networks”, IJCCI 2016. MNIST is by Y. LeCun, C. Cortes and C. Burges.</p>
)");
}

} // namespace mnist
