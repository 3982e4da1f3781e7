#include "io/export/models.h"

#include "io/export/nested.h"

#include <liestack/liestack.h>
#include <torch/nn.h>

#include <map>

namespace test {
namespace {

namespace nn = torch::nn;
using at::Tensor;
using torch::indexing::Slice;

// `make(batch, length)` gives a tuple of arguments for `forward`.
template <typename Holder, typename Forward, typename Make>
ExportModel model(Holder module, Forward forward, Make make) {
  module->eval();
  using Arguments = decltype(make(1, 1));
  return {[=](const std::filesystem::path& path) {
            liestack::export_torchscript(*module.ptr(), forward, make(2, 3), path);
          },
          [=](int64_t batch, int64_t length) {
            return liestack::detail::boxed(make(batch, length)).toTupleRef().elements().vec();
          },
          [=](const std::vector<c10::IValue>& values) mutable {
            const torch::NoGradGuard no_grad;
            const auto arguments = c10::IValue(c10::ivalue::Tuple::create(values)).to<Arguments>();
            return liestack::detail::tensors_within(
                liestack::detail::boxed(std::apply(forward, arguments)));
          }};
}

template <typename Holder, typename Make> ExportModel model(Holder module, Make make) {
  return model(
      module, [=](const auto&... inputs) mutable { return module->forward(inputs...); }, make);
}

std::tuple<Tensor> batch_first(int64_t batch, int64_t length) {
  return {at::randn({batch, length, 6})};
}

std::tuple<Tensor> sequence_first(int64_t batch, int64_t length) {
  return {at::randn({length, batch, 6})};
}

std::tuple<Tensor, Tensor> tokens_and_lengths(int64_t batch, int64_t length) {
  return {at::randint(11, {batch, length}, at::kLong),
          at::randint(1, length + 1, {batch}, at::kLong)};
}

Tensor causal_mask(int64_t length) {
  return at::full({length, length}, -HUGE_VALF).triu(1);
}

Tensor padding_mask(int64_t batch, int64_t length) {
  return at::arange(length) >= at::randint(1, length + 1, {batch, 1});
}

template <typename Holder, typename Options> ExportModel with_state(const Options& options) {
  return model(Holder(options), [](int64_t batch, int64_t length) {
    const Tensor x = at::randn({length, batch, 6});
    if constexpr (std::is_same_v<Holder, nn::LSTM>) {
      return std::tuple(x, std::tuple(at::randn({4, batch, 5}), at::randn({4, batch, 5})));
    } else {
      return std::tuple(x, at::randn({4, batch, 5}));
    }
  });
}

template <typename Options> Options deep() {
  return Options(6, 5).num_layers(2).bidirectional(true);
}

nn::TransformerEncoder encoder() {
  return nn::TransformerEncoder(nn::TransformerEncoderOptions(
      nn::TransformerEncoderLayerOptions(6, 2).dim_feedforward(8), 2));
}

ExportModel decoder() {
  nn::TransformerDecoder layers(nn::TransformerDecoderOptions(
      nn::TransformerDecoderLayerOptions(6, 3).dim_feedforward(8), 2));
  return model(layers, [](int64_t batch, int64_t length) {
    const int64_t source = (length / 2) + 2; // As long as the target, in the example.
    return std::tuple(at::randn({length, batch, 6}), at::randn({source, batch, 6}),
                      causal_mask(length), at::randn({length, source}), padding_mask(batch, length),
                      padding_mask(batch, source));
  });
}

ExportModel language_model() {
  nn::Embedding words(11, 6);
  nn::Embedding positions(40, 6);
  nn::TransformerEncoder layers = encoder();
  const auto forward = [=](const Tensor& tokens) mutable {
    const int64_t length = tokens.size(1);
    const Tensor x = words(tokens) + positions->weight.index({Slice(0, length)});
    return layers(x.transpose(0, 1), causal_mask(length)).transpose(0, 1).matmul(words->weight.t());
  };
  return model(nn::ModuleList(words, positions, layers), forward,
               [](int64_t batch, int64_t length) {
                 return std::tuple(at::randint(11, {batch, length}, at::kLong));
               });
}

ExportModel mean_of_embeddings() {
  nn::Embedding words(11, 6);
  const auto forward = [=](const Tensor& tokens, const Tensor& lengths) mutable {
    const Tensor kept = at::arange(tokens.size(1)) < lengths.unsqueeze(1);
    return (words(tokens) * kept.unsqueeze(2)).sum(1) / lengths.unsqueeze(1);
  };
  return model(words, forward, tokens_and_lengths);
}

ExportModel packed_lstm() {
  nn::Embedding words(11, 6);
  nn::LSTM lstm(deep<nn::LSTMOptions>());
  const auto forward = [=](const Tensor& tokens, const Tensor& lengths) mutable {
    const auto [output, state] =
        lstm->forward_with_packed_input(nn::utils::rnn::pack_padded_sequence(
            words(tokens), lengths, /*batch_first=*/true, /*enforce_sorted=*/false));
    return std::tuple(std::get<0>(nn::utils::rnn::pad_packed_sequence(output, true)),
                      std::get<0>(state));
  };
  return model(nn::ModuleList(words, lstm), forward, tokens_and_lengths);
}

ExportModel convolutional() {
  nn::Sequential layers(nn::Conv2d(nn::Conv2dOptions(3, 4, 3).stride(2)), nn::BatchNorm2d(4),
                        nn::ReLU());
  const Tensor mixing = at::randn({4, 4, 3, 3}) / 6;
  layers->forward(at::randn({8, 3, 9, 9})); // Gives the norm its statistics.
  const auto forward = [=](const Tensor& images) mutable {
    const Tensor pooled = at::max_pool2d(layers->forward(images), 2);
    const Tensor maps = at::conv2d(pooled, mixing, {}, /*stride=*/1, /*padding=*/1).relu();
    return maps.view({maps.size(0), 4, maps.size(2) * maps.size(3)}).mean(2);
  };
  return model(layers, forward, [](int64_t batch, int64_t length) {
    return std::tuple(at::randn({batch, 3, length + 4, (2 * length) + 3}));
  });
}

ExportModel flattening() {
  nn::Linear layer(12, 2);
  return model(
      layer, [=](const Tensor& x) mutable { return layer(x.view({x.size(0), -1})); },
      [](int64_t batch, int64_t) { return std::tuple(at::randn({batch, 3, 4})); });
}

ExportModel time_loop() {
  nn::GRUCell cell(6, 4);
  const auto forward = [=](const Tensor& x) mutable {
    Tensor state = at::zeros({x.size(0), 4});
    for (int64_t t = 0; t < x.size(1); ++t) {
      state = cell(x.select(1, t), state);
    }
    return state;
  };
  return model(cell, forward, [](int64_t batch, int64_t) { return batch_first(batch, 3); });
}

ExportModel scaled_by_length() {
  nn::Linear layer(6, 2);
  const auto forward = [=](const Tensor& x) mutable {
    const int64_t length = x.size(1);
    return layer(x).slice(1, 0, (length + 1) / 2).sum(1) / length * (1 / std::sqrt(length));
  };
  return model(layer, forward, batch_first);
}

ExportModel stack_of(liestack::StackKind kind, liestack::Activation activation,
                     at::ScalarType type = at::kFloat) {
  using namespace liestack;
  const std::vector<AnyLayer> layers{
      RBM(13, 12), LieAutoencoder(LieAutoencoderOptions(12, 9).activation(activation)),
      LieAutoencoder(LieAutoencoderOptions(9, 4).activation(activation))};
  pretrain(layers, at::rand({50, 13}));
  Stack stack = kind == StackKind::Encoder      ? make_encoder(layers)
                : kind == StackKind::Classifier ? make_classifier(layers, 3)
                                                : make_autoencoder(layers);
  stack->to(type);
  ExportModel result =
      model(stack, [=](int64_t batch, int64_t) { return std::tuple(at::rand({batch, 13}, type)); });
  result.write = [=](const std::filesystem::path& path) { export_torchscript(stack, path); };
  return result;
}

const std::map<std::string, std::function<ExportModel()>>& makers() {
  using liestack::Activation;
  using liestack::StackKind;
  static const std::map<std::string, std::function<ExportModel()>> all{
      {"lstm", [] { return model(nn::LSTM(6, 8), sequence_first); }},
      {"lstm_batch_first",
       [] { return model(nn::LSTM(deep<nn::LSTMOptions>().batch_first(true)), batch_first); }},
      {"lstm_with_state", [] { return with_state<nn::LSTM>(deep<nn::LSTMOptions>()); }},
      {"gru", [] { return model(nn::GRU(deep<nn::GRUOptions>().batch_first(true)), batch_first); }},
      {"gru_with_state", [] { return with_state<nn::GRU>(deep<nn::GRUOptions>()); }},
      {"rnn",
       [] {
         return model(nn::RNN(deep<nn::RNNOptions>().nonlinearity(torch::kReLU)), sequence_first);
       }},
      {"rnn_with_state", [] { return with_state<nn::RNN>(deep<nn::RNNOptions>()); }},
      {"attention",
       [] {
         return model(nn::MultiheadAttention(6, 2), [](int64_t batch, int64_t length) {
           const Tensor keys = at::randn({length + 2, batch, 6});
           return std::tuple(at::randn({length, batch, 6}), keys, at::randn_like(keys),
                             padding_mask(batch, length + 2));
         });
       }},
      {"encoder", [] { return model(encoder(), sequence_first); }},
      {"encoder_with_masks",
       [] {
         return model(encoder(), [](int64_t batch, int64_t length) {
           return std::tuple(at::randn({length, batch, 6}), causal_mask(length),
                             padding_mask(batch, length));
         });
       }},
      {"decoder", decoder},
      {"language_model", language_model},
      {"mean_of_embeddings", mean_of_embeddings},
      {"packed_lstm", packed_lstm},
      {"convolutional", convolutional},
      {"flattening", flattening},
      {"time_loop", time_loop},
      {"scaled_by_length", scaled_by_length},
      {"stack_encoder", [] { return stack_of(StackKind::Encoder, Activation::ReLU); }},
      {"stack_classifier", [] { return stack_of(StackKind::Classifier, Activation::Sigmoid); }},
      {"stack_autoencoder_identity",
       [] { return stack_of(StackKind::Autoencoder, Activation::Identity); }},
      {"stack_autoencoder_relu", [] { return stack_of(StackKind::Autoencoder, Activation::ReLU); }},
      {"stack_autoencoder_sigmoid",
       [] { return stack_of(StackKind::Autoencoder, Activation::Sigmoid); }},
      {"stack_autoencoder_tanh", [] { return stack_of(StackKind::Autoencoder, Activation::Tanh); }},
      {"stack_autoencoder_float64",
       [] { return stack_of(StackKind::Autoencoder, Activation::Tanh, at::kDouble); }},
      {"stack_autoencoder_bfloat16",
       [] { return stack_of(StackKind::Autoencoder, Activation::Tanh, at::kBFloat16); }}};
  return all;
}

} // namespace

std::vector<std::string> export_model_names() {
  std::vector<std::string> names;
  for (const auto& [name, make] : makers()) {
    names.push_back(name);
  }
  return names;
}

ExportModel make_export_model(const std::string& name) {
  return makers().at(name)();
}

} // namespace test
