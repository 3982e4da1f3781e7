#include "compare/contender.h"

#include <fmt/format.h>
#include <liestack/nn/lie_autoencoder.h>
#include <liestack/nn/sparse_autoencoder.h>
#include <liestack/train/evaluate.h>
#include <liestack/train/pretrain.h>
#include <torch/utils.h>

namespace mnist {
namespace {

using liestack::TrainOptions;

TrainOptions lbfgs(int64_t iterations) {
  return TrainOptions()
      .automatic(false)
      .optimizer(liestack::OptimizerKind::LBFGS)
      .epochs(iterations);
}

// Equation 4 of the paper.
TrainOptions descent(int64_t iterations, double rate, const Split& train) {
  return TrainOptions()
      .automatic(false)
      .optimizer(liestack::OptimizerKind::SGD)
      .epochs(iterations)
      .batch_size(train.size())
      .lr(rate)
      .momentum(0)
      .final_lr_share(1);
}

// The rate that gives `train` the lowest mean loss on a sample. The last loss alone would favour a
// rate at which it swings. Among such rates the mean is erratic too, so the search starts low.
double tune_descent(Study& study, const std::string& stage, const Contender& contender,
                    const std::function<liestack::History(const Split&, double rate)>& train) {
  const Split sample = study.data.train.balanced_sample((study.data.train.size() + 29) / 30, 0);
  return study.tune(stage, contender.name, 0.01, [&](double rate) {
    const auto epochs = train(sample, rate).epochs;
    double sum = 0;
    for (const liestack::History::Epoch& epoch : epochs) {
      sum += epoch.loss;
    }
    return -sum / static_cast<double>(epochs.size());
  });
}

// The exercise's softmax starts near 0. Unlike that of `make_classifier`, it has no gain that would
// let it escape the decay.
liestack::Stack with_softmax(const Layers& layers, int64_t classes) {
  std::vector<liestack::Dense> dense = liestack::make_encoder(layers)->layers();
  const at::Tensor weight = 0.005 * torch::randn({classes, dense.back()->outputs()});
  dense.emplace_back(liestack::DenseOptions(weight, torch::zeros({classes})));
  dense.back()->to(dense.front()->weight.device());
  return liestack::Stack(liestack::StackOptions(dense, liestack::StackKind::Classifier));
}

} // namespace

liestack::AnyLayer Pretraining::new_layer(int64_t inputs) const {
  const int64_t width = study_.full_batch_width;
  torch::manual_seed(inputs);
  const liestack::AnyLayer layer =
      contender_.method == kSae
          ? liestack::AnyLayer(liestack::SparseAutoencoder(
                liestack::SparseAutoencoderOptions(inputs, width).penalty(3).scaled(false)))
          : liestack::LieAutoencoder(liestack::LieAutoencoderOptions(inputs, width)
                                         .centred(!contender_.has_paper_form)
                                         .gain(!contender_.has_paper_form)
                                         .scaled(false));
  layer.module().to(study_.data.train.images.device());
  return layer;
}

TrainOptions Pretraining::options(int64_t iterations) {
  if (!contender_.descends) {
    return lbfgs(contender_.method.is_pretrained ? iterations : 0).weight_decay(kHeavyDecay);
  }
  const double rate =
      tune_descent(study_, "descent pretraining", contender_, [&](const Split& sample, double at) {
        return liestack::pretrain({new_layer(sample.images.size(1))}, sample.images,
                                  descent(100, at, sample));
      });
  return descent(iterations, rate, study_.data.train);
}

void Pretraining::train_first_layer() {
  const at::Tensor& images = study_.data.train.images;
  TrainOptions schedule = options(study_.iterations.back());
  const liestack::AnyLayer layer = new_layer(images.size(1));
  const Stopwatch watch;
  const auto keep_as = [&](int64_t iterations) {
    if (stages_.contains(iterations)) {
      return;
    }
    const std::shared_ptr<torch::nn::Module> copy = layer.module().clone();
    const liestack::AnyLayer kept =
        contender_.method == kSae
            ? liestack::AnyLayer(liestack::SparseAutoencoder(
                  std::static_pointer_cast<liestack::SparseAutoencoderImpl>(copy)))
            : liestack::LieAutoencoder(
                  std::static_pointer_cast<liestack::LieAutoencoderImpl>(copy));
    stages_.emplace(iterations, Pretrained{{kept}, watch.seconds()});
  };
  liestack::pretrain({layer}, images, schedule.on_progress([&](const liestack::Progress& progress) {
    if (std::ranges::binary_search(study_.iterations, progress.epoch)) {
      keep_as(progress.epoch);
    }
  }));
  std::ranges::for_each(study_.iterations, keep_as); // It may have converged early.
}

const Pretrained& Pretraining::after(int64_t iterations) {
  if (contender_.method == kPlain) {
    return stages_[iterations];
  }
  if (stages_.empty()) {
    train_first_layer();
  }
  auto& [layers, seconds] = stages_.at(iterations);
  if (layers.size() == 1) {
    const Stopwatch watch;
    const at::Tensor& images = study_.data.train.images;
    layers.front()->calibrate(images);
    const at::Tensor codes = liestack::predict(liestack::make_encoder(layers), images);
    layers.push_back(new_layer(codes.size(1)));
    // A square Lie layer reconstructs every input, and so has nothing to learn.
    liestack::pretrain({layers.back()}, codes,
                       contender_.method == kSae ? options(iterations) : lbfgs(0));
    seconds += watch.seconds();
  }
  return stages_.at(iterations);
}

Metrics classify_in_full_batches(Study& study, const Contender& contender, const Layers& layers,
                                 const Dataset& data, const Supervision& supervision) {
  const int64_t iterations = supervision.iterations;
  const auto with_decay = [&](const TrainOptions& options) {
    return liestack::FineTuneOptions(options).head_decay(supervision.decay);
  };
  Settings plain = study.settings(kPlain, supervision.seed);
  plain.layers = {study.full_batch_width, study.full_batch_width};
  torch::manual_seed(supervision.seed);
  const liestack::Stack stack = layers.empty() ? make_headed_stack({}, study.data, plain, {})
                                               : with_softmax(layers, study.data.classes());
  Metrics metrics;
  const auto run = [&](const char* stage, const auto& train, const TrainOptions& options) {
    const Stopwatch watch;
    train(stack, data.train.images, data.train.labels, with_decay(options));
    metrics["seconds"] += watch.seconds();
    metrics[stage] = 100 * liestack::accuracy(stack, data.test.images, data.test.labels);
  };
  const auto fine_tune = [](const auto&... arguments) { return liestack::fine_tune(arguments...); };
  if (!layers.empty()) {
    run("before", liestack::train_head, lbfgs(iterations));
  }
  if (supervision.fine_tunes && contender.descends) {
    const std::string stage =
        fmt::format("{} iterations of descent at decay {:g}", iterations, supervision.decay);
    const double rate = tune_descent(study, stage, contender, [&](const Split& sample, double at) {
      const liestack::Stack copy(liestack::StackOptions(stack->layers(), stack->kind()));
      return fine_tune(copy, sample.images, sample.labels,
                       with_decay(descent(iterations, at, sample)));
    });
    run("after", fine_tune, descent(iterations, rate, data.train));
  } else if (supervision.fine_tunes) {
    run("after", fine_tune, lbfgs(iterations));
  }
  return metrics;
}

} // namespace mnist
