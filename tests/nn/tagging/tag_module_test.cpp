#include "support/fixtures.h"

#include <torch/nn.h>

namespace {

namespace nn = torch::nn;
using testing::ElementsAre;

at::Tensor weight_of(const nn::Module& module, const std::string& name) {
  return module.named_parameters()[name].detach();
}

// The rows that map a patch of inputs to each output, as the layer itself computes with them.
at::Tensor filters_of(nn::AnyModule layer, int64_t channels, int64_t groups) {
  const at::Tensor patch = at::zeros({1, channels, 3, 3}).requires_grad_();
  const at::Tensor outputs = layer.forward(patch);
  std::vector<at::Tensor> filters;
  for (const at::Tensor& output :
       outputs.select(3, outputs.size(3) / 2).select(2, outputs.size(2) / 2)[0].unbind()) {
    filters.push_back(torch::autograd::grad({output}, {patch}, {}, true)[0].flatten());
  }
  return at::stack(filters).view({groups, -1, channels * 9});
}

TEST(TagModule, EachOutputOfAnyConvolutionGetsAnOrthonormalFilter) {
  for (const auto& [in, out, groups] :
       {std::tuple(4, 6, 1), {4, 6, 2}, {6, 3, 3}, {4, 4, 4}, {2, 1, 1}}) {
    for (const nn::AnyModule& layer :
         {nn::AnyModule(nn::Conv2d(nn::Conv2dOptions(in, out, 3).groups(groups))),
          nn::AnyModule(
              nn::ConvTranspose2d(nn::ConvTranspose2dOptions(in, out, 3).groups(groups)))}) {
      EXPECT_THAT(make_orthonormal(*layer.ptr()), ElementsAre("weight"));
      const at::Tensor weight = layer.ptr()->parameters()[0];
      const at::Tensor twin = copy_of(weight);
      StiefelAdam optimizer({weight, twin}, 0.1);
      twin.mutable_grad() = at::randn_like(weight);
      step_with(optimizer, twin.grad());
      EXPECT_THAT(weight, IsNear(twin, 1e-6));
      EXPECT_THAT(filters_of(layer, in, groups), IsOrthonormal(5e-6)) << *layer.ptr();
    }
  }
}

TEST(TagModule, EachGateAndEachProjectionIsAMatrixOfItsOwn) {
  nn::ModuleDict model(std::vector<std::pair<std::string, std::shared_ptr<nn::Module>>>{
      {"lstm", nn::LSTM(nn::LSTMOptions(5, 6).proj_size(3).bidirectional(true)).ptr()},
      {"gru", nn::GRUCell(5, 6).ptr()},
      {"self", nn::MultiheadAttention(6, 2).ptr()},
      {"cross",
       nn::MultiheadAttention(nn::MultiheadAttentionOptions(6, 2).kdim(4).add_bias_kv(true))
           .ptr()}});
  EXPECT_EQ(make_orthonormal(*model).size(), 6U + 2 + 2 + 4);
  for (const auto& [name, blocks] : {std::pair("lstm.weight_ih_l0", 4),
                                     {"lstm.weight_hh_l0_reverse", 4},
                                     {"lstm.weight_hr_l0", 1},
                                     {"gru.weight_hh", 3},
                                     {"self.in_proj_weight", 3},
                                     {"self.out_proj.weight", 1},
                                     {"cross.k_proj_weight", 1}}) {
    EXPECT_THAT(at::stack(weight_of(*model, name).chunk(blocks)), IsOrthonormal(2e-6)) << name;
  }
  nn::MultiheadAttention attention(6, 2);
  make_orthogonal(*attention);
  const at::Tensor rows = attention->in_proj_weight / attention->in_proj_weight.norm(2, 1, true);
  EXPECT_THAT(rows.view({6, 3, 6}), IsOrthonormal(2e-6));
  make_orthonormal(*attention);
  EXPECT_THAT(attention->in_proj_weight.view({3, 6, 6}), IsOrthonormal(2e-6));
}

TEST(TagModule, LeavesAloneWhatIsNoTrainedWeightMatrixOrIsFilteredOut) {
  nn::Embedding words(9, 4);
  nn::Linear tied(4, 9);
  tied->weight.set_data(words->weight);
  nn::Linear frozen(4, 4);
  frozen->weight.requires_grad_(false);
  nn::Linear shared(4, 4);
  nn::Sequential model(words, nn::LayerNorm(std::vector<int64_t>{3, 4}), shared, shared, frozen,
                       nn::Linear(4, 4), LieAutoencoder(4, 2), tied);
  const at::Tensor before = words->weight.detach().clone();
  EXPECT_THAT(make_orthogonal(*model, [](const std::string& name) { return name != "5.weight"; }),
              ElementsAre("2.weight"));
  EXPECT_THAT(make_orthogonal(*model,
                              [](const std::string&, const at::Tensor& weight) {
                                return !is_tagged_orthogonal(weight);
                              }),
              ElementsAre("5.weight"));
  EXPECT_THAT(words->weight, IsBitEqual(before));
}

TEST(TagModule, ErrorsNameTheWeightAndChangeNone) {
  nn::Sequential model(nn::Linear(5, 4), nn::Linear(4, 3));
  const at::Tensor before = weight_of(*model, "0.weight").clone();
  weight_of(*model, "1.weight").zero_();
  EXPECT_ERROR(make_orthogonal(*model), "\"1.weight\" of shape [3, 4] has length 0");
  EXPECT_ERROR(make_orthonormal(*model), "\"1.weight\" of shape [3, 4] has length 0");
  EXPECT_THAT(weight_of(*model, "0.weight"), IsBitEqual(before));

  weight_of(*model, "1.weight").normal_();
  make_orthogonal(*model);
  StiefelSGD optimizer(model->parameters(), 0.1);
  EXPECT_ERROR(step_with(optimizer, at::full({4, 5}, NAN)), "\"0.weight\"");
}

TEST(TagModule, TaggingNothingIsAnErrorAndUntaggingTakesAModule) {
  nn::Sequential model(nn::Linear(5, 4), nn::LayerNorm(std::vector<int64_t>{4}));
  EXPECT_ERROR(make_orthogonal(*model, [](const std::string& name) { return name == "0.weigth"; }),
               "accepts none of the module's 1, of which the first is \"0.weight\"");
  EXPECT_ERROR(make_orthonormal(*model[1]), "no weight to tag: the module has no linear");
  make_orthogonal(*model);
  untag_orthonormal(*model);
  EXPECT_FALSE(is_tagged_orthogonal(weight_of(*model, "0.weight")));
}

TEST(TagModule, ASharedWeightIsTaggedIfTheFilterTakesEitherName) {
  for (const std::string taken : {"0.weight", "1.weight"}) {
    const nn::Linear layer(4, 4);
    nn::Sequential model(layer, layer);
    EXPECT_EQ(make_orthogonal(*model, [&](const std::string& name) { return name == taken; }),
              std::vector{taken});
    EXPECT_TRUE(is_tagged_orthogonal(layer->weight));
  }
}

TEST(TagModule, TagsComeBackFromAFile) {
  const auto make = [] {
    return nn::Sequential(nn::ConvTranspose1d(nn::ConvTranspose1dOptions(4, 6, 3).groups(2)));
  };
  const TemporaryFolder folder;
  nn::Sequential saved = make();
  make_orthogonal(*saved);
  save_weights(*saved, folder / "model.pt");
  nn::Sequential loaded = make();
  load_weights(*loaded, folder / "model.pt");
  EXPECT_TRUE(is_tagged_orthogonal(loaded->parameters()[0]));
  EXPECT_LT(orthogonality_error(loaded->parameters()[0]), 2e-6);
}

TEST(Sequential, TakesOurModules) {
  const RBM rbm(6, 4);
  const SparseAutoencoder sparse(6, 3);
  const LieAutoencoder lie(6, 5);
  const Stack stack = make_classifier({lie}, 3);
  const Dense dense(DenseOptions(at::randn({2, 3}), at::randn({2})));
  nn::Sequential model(rbm, sparse, lie, nn::Tanh(), stack, dense);
  const at::Tensor x = at::rand({7, 6});
  const at::Tensor expected =
      dense->forward(stack->forward(lie->forward(sparse->forward(rbm->forward(x))).tanh()));
  EXPECT_THAT(model->forward(x), IsBitEqual(expected));
  EXPECT_THAT(model->clone()->as<nn::Sequential>()->forward(x), IsBitEqual(expected));
}

} // namespace
