// An exported file is right at every shape that it accepts, and refuses any other by name.
#include "io/export/models.h"
#include "io/export/nested.h"
#include "support/fixtures.h"
#include "support/script_file.h"

#include <torch/csrc/jit/serialization/pickle.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/rnn.h>

namespace {

using testing::HasSubstr;

class ExportedModel : public ScriptFile, public testing::WithParamInterface<std::string> {};

// It leaves the file, and what C++ computes, for test_python_export.py.
TEST_P(ExportedModel, IsRightAtOtherBatchSizesAndLengths) {
  const ExportModel model = make_export_model(GetParam());
  std::filesystem::create_directories(EXPORTED_DIRECTORY);
  file = std::filesystem::path(EXPORTED_DIRECTORY) / (GetParam() + ".pt");
  model.write(file);
  const auto tuple = [](const auto& values) {
    return c10::ivalue::Tuple::create(std::vector<c10::IValue>(values.begin(), values.end()));
  };
  std::vector<c10::IValue> calls;
  for (const auto& [batch, length] : kOtherSizes) {
    const std::vector<c10::IValue> arguments = model.arguments(batch, length);
    const std::vector<at::Tensor> expected = model.outputs(arguments);
    const std::vector<at::Tensor> actual = liestack::detail::tensors_within(call(arguments));
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_THAT(actual[i], IsNear(expected[i], 1e-5)) << batch << " by " << length;
    }
    calls.emplace_back(c10::ivalue::Tuple::create(tuple(arguments), tuple(expected)));
  }
  const std::vector<char> bytes = torch::jit::pickle_save(tuple(calls));
  write_atomically(file.replace_extension("calls"), {bytes.data(), bytes.size()});
}

INSTANTIATE_TEST_SUITE_P(Each, ExportedModel, testing::ValuesIn(export_model_names()),
                         [](const auto& each) { return each.param; });

class ExportedShapes : public ScriptFile {
 protected:
  // Exports from an example of `length`, and returns the lengths up to 300 that the file accepts.
  std::vector<int64_t> accepted_lengths(const Forward& forward, int64_t length) {
    export_torchscript(nothing, forward, at::randn({2, length}), file);
    torch::jit::Module loaded = torch::jit::load(file.string());
    std::vector<int64_t> accepted;
    for (length = 1; length <= 300; ++length) {
      const at::Tensor x = at::randn({1 + (length % 3), length});
      try {
        const at::Tensor actual = loaded.forward({x}).toTensor();
        EXPECT_THAT(actual, IsNear(forward(x), 1e-4)) << length;
        accepted.push_back(length);
      } catch (const std::exception& error) {
        EXPECT_THAT(error.what(), HasSubstr("AssertionError: dimension 1 of input 0 must be"))
            << length;
      }
    }
    return accepted;
  }

  static std::vector<int64_t> lengths(int64_t first, int64_t last, int64_t step = 1) {
    std::vector<int64_t> all;
    for (; first <= last; first += step) {
      all.push_back(first);
    }
    return all;
  }

  torch::nn::Module nothing;
};

TEST_F(ExportedShapes, ALoopOverTimeRefusesOtherLengthsByName) {
  make_export_model("time_loop").write(file);
  EXPECT_THAT(refusal({at::randn({2, 4, 6})}),
              HasSubstr("dimension 1 of input 0 must be 3, got 4"));
  EXPECT_THAT(refusal({at::randn({2, 3, 1})}),
              HasSubstr("dimension 2 of input 0 must be 6, got 1"));
  EXPECT_THAT(refusal({at::randn({3, 6})}), HasSubstr("dimensions of input 0 must be 3, got 2"));
}

TEST_F(ExportedShapes, AStateOfAnotherBatchSizeIsRefusedByName) {
  make_export_model("lstm_with_state").write(file);
  const at::Tensor state = at::zeros({4, 2, 5});
  EXPECT_THAT(refusal({at::randn({3, 50, 6}), std::tuple(state, state)}),
              HasSubstr("dimension 1 of input 1 must be dimension 1 of input 0, got 2"));
}

TEST_F(ExportedShapes, AKernelThatTrustsItsStateIsNeverRunWithAnother) {
  torch::nn::LSTM lstm(5, 8);
  const at::Tensor state = at::zeros({1, 2, 8});
  const auto forward = [&](const at::Tensor& x) {
    return std::get<0>(
        at::lstm(x, {state, state}, lstm->all_weights(), true, 1, 0, false, false, true));
  };
  EXPECT_EQ(export_torchscript(*lstm, forward, at::randn({2, 3, 5}), file),
            "dimension 0 of input 0 must be 2\ndimension 1 of input 0 must be from 1 to 1048576\n"
            "dimension 2 of input 0 must be 5\n");
}

TEST_F(ExportedShapes, AMaskOfAnotherTypeIsRefused) {
  make_export_model("encoder_with_masks").write(file);
  const at::Tensor x = at::randn({3, 2, 6});
  EXPECT_THAT(refusal({x, at::ones({3, 3}, at::kBool), at::zeros({2, 3}, at::kBool)}),
              HasSubstr("the type of input 1 must be that of input 0"));
  EXPECT_THAT(refusal({x, at::ones({3, 3}), at::zeros({2, 3})}),
              HasSubstr("the type of input 2 must be Bool"));
}

TEST_F(ExportedShapes, ArithmeticOnSizesHoldsAtEveryLength) {
  for (int number = 0;
       const Forward& forward : std::vector<Forward>{
           [](const auto& x) { return x / x.size(0) * (4 * x.size(1) - 1); },
           [](const auto& x) { return x.reshape({x.size(0) * x.size(1)}) / x.numel(); },
           [](const auto& x) { return x * (1.0F / static_cast<float>(x.size(1) + 1)); },
           [](const auto& x) { return x * -std::sqrt(3.0 * static_cast<double>(x.size(1))); },
           [](const auto& x) { return x.new_ones({x.size(1) * (x.size(1) + 1) / 2}); },
           [](const auto& x) { return at::constant_pad_nd(x, {0, (8 - x.size(1) % 8) % 8}); },
           [](const auto& x) { return x.narrow(1, 0, std::min<int64_t>(x.size(1), 100)); },
           [](const auto& x) { return x.slice(1, std::max<int64_t>(x.size(1) - 40, 0)); },
           [](const auto& x) { return x + x.size(1) / 50; },
           [](const auto& x) { return x.t().contiguous().view({-1}).squeeze(); }}) {
    EXPECT_EQ(accepted_lengths(forward, 5), lengths(1, 300)) << number++;
  }
}

TEST_F(ExportedShapes, ABranchOnASizeEndsTheRangeExactlyThere) {
  const Forward branching = [](const auto& x) {
    return x.size(1) > 137 ? x.tanh() : x.size(1) < 3 ? x.cos() : x.sin();
  };
  EXPECT_EQ(accepted_lengths(branching, 5), lengths(3, 137));
  EXPECT_EQ(accepted_lengths(branching, 137), lengths(3, 137));
  EXPECT_EQ(accepted_lengths(branching, 200), lengths(138, 300));
}

TEST_F(ExportedShapes, ANumberThatNoFormulaGivesIsNeverGuessed) {
  for (const Forward& forward : std::vector<Forward>{
           [](const auto& x) { return x * std::sin(x.size(1)); },
           [](const auto& x) { return x * (x.size(1) > 100 ? 3 : 1); },
           [](const auto& x) { return x * (x.size(1) > 20 ? 0.1 : 0.7); },
           [](const auto& x) { return x * (x.size(1) % 7 == 0 ? 2 : 1); },
           [](const auto& x) { return x * static_cast<int64_t>(std::log2(x.size(1))); },
           [](const auto& x) { return x + torch::tensor(std::vector<float>(x.size(1), 1)); }}) {
    EXPECT_THAT(accepted_lengths(forward, 5), testing::Contains(5));
  }
}

TEST_F(ExportedShapes, LengthsThatMustBeMultiplesAre) {
  const Forward patches = [](const auto& x) {
    return x.view({x.size(0), x.size(1) / 4, 4}).sum(2);
  };
  EXPECT_EQ(accepted_lengths(patches, 12), lengths(4, 300, 4));
}

TEST_F(ExportedShapes, ATableOfPositionsBoundsTheLengthEvenForAnExampleThatFillsIt) {
  const at::Tensor table = nothing.register_buffer("table", at::randn({50}));
  const Forward forward = [&](const auto& x) {
    return x + table.index({torch::indexing::Slice(0, x.size(1))});
  };
  EXPECT_EQ(accepted_lengths(forward, 7), lengths(1, 50));
  EXPECT_EQ(accepted_lengths(forward, 50), lengths(1, 50));
}

TEST_F(ExportedShapes, ALimitTooCostlyToReachIsStillFound) {
  torch::nn::Embedding positions(5000, 512);
  const auto forward = [&](const at::Tensor& x) {
    const at::Tensor y = x + positions(at::arange(x.size(0)));
    return y.mm(y.t()).softmax(1).mm(y);
  };
  EXPECT_THAT(export_torchscript(*positions, forward, at::randn({3, 512}), file),
              HasSubstr("dimension 0 of input 0 must be from 1 to 5000"));
}

TEST_F(ExportedShapes, AMaskOverACacheAndNewTokensFollowsBoth) {
  const auto forward = [](const at::Tensor& x, const at::Tensor& cache, const at::Tensor& mask) {
    const at::Tensor keys = at::cat({cache, x});
    return std::tuple((x.mm(keys.t()) + mask).softmax(1).mm(keys) / keys.size(0), keys);
  };
  export_torchscript(nothing, forward,
                     std::tuple(at::randn({3, 4}), at::randn({5, 4}), at::randn({3, 8})), file);
  const std::tuple arguments(at::randn({1, 4}), at::randn({30, 4}), at::randn({1, 31}));
  const auto& [x, cache, mask] = arguments;
  EXPECT_THAT(call({x, cache, mask}).toTupleRef().elements()[0].toTensor(),
              IsNear(std::get<0>(std::apply(forward, arguments)), 1e-5));
  EXPECT_THAT(refusal({x, cache, at::randn({1, 1})}), HasSubstr("dimension 1 of input 2 must be"));
}

TEST_F(ExportedShapes, AnExampleOfBatchOneStillTiesItsInputsTogether) {
  const auto forward = [](const at::Tensor& x, const at::Tensor& mask) { return x * mask; };
  export_torchscript(nothing, forward, std::tuple(at::randn({1, 4}), at::randn({1, 4})), file);
  const at::Tensor x = at::randn({30, 7});
  EXPECT_THAT(call({x, x}).toTensor(), IsBitEqual(x * x));
}

TEST_F(ExportedShapes, SizesThatClashOnlyTogetherAreKeptApart) {
  const auto forward = [](const at::Tensor& a, const at::Tensor& b) {
    return a.size(0) == b.size(0) ? a.sum() - b.sum() : a.sum() + b.sum();
  };
  export_torchscript(nothing, forward, std::tuple(at::randn({3}), at::randn({9})), file);
  for (int64_t size = 1; size < 40; ++size) {
    EXPECT_THAT(refusal({at::ones({size}), at::ones({size})}), HasSubstr("dimension 0 of input"));
  }
}

TEST_F(ExportedShapes, ABranchOnTwoSizesTogetherIsNeverTakenWrongly) {
  for (const auto& is_large : std::vector<std::function<bool(int64_t, int64_t)>>{
           [](int64_t h, int64_t w) { return h * w > 1000; },
           [](int64_t h, int64_t w) { return std::min(h, w) > 64; }}) {
    const Forward forward = [&](const auto& x) {
      return is_large(x.size(0), x.size(1)) ? -x : x + 1;
    };
    export_torchscript(nothing, forward, at::randn({2, 6}), file);
    for (const auto& [h, w] : {std::pair(7, 200), {32, 32}, {65, 65}, {300, 300}}) {
      EXPECT_TRUE(!is_large(h, w) || !refusal({at::ones({h, w})}).empty()) << h << " by " << w;
    }
    EXPECT_EQ(refusal({at::ones({31, 31})}), "");
  }
}

TEST_F(ExportedShapes, ALimitOnTwoSizesTogetherIsOneOnTheirSum) {
  torch::nn::Embedding positions(128, 4);
  const auto forward = [&](const at::Tensor& x, const at::Tensor& cache) {
    return at::cat({cache, x + positions(at::arange(cache.size(0), cache.size(0) + x.size(0)))});
  };
  export_torchscript(*positions, forward, std::tuple(at::randn({3, 4}), at::randn({4, 4})), file);
  for (const auto& [fresh, cached] : {std::pair(1, 127), {127, 1}, {64, 64}}) {
    const at::Tensor x = at::randn({fresh, 4});
    const at::Tensor cache = at::randn({cached, 4});
    EXPECT_THAT(call({x, cache}).toTensor(), IsBitEqual(forward(x, cache)));
  }
  EXPECT_THAT(refusal({at::ones({100, 4}), at::ones({100, 4})}),
              HasSubstr("plus dimension 0 of input"));
}

TEST_F(ExportedShapes, ABranchAtASizeTooCostlyToRunIsSeenEvenInTheLastOperation) {
  torch::nn::Linear layer(1024, 1024);
  const auto forward = [&](at::Tensor x) {
    x = layer(layer(layer(layer(layer(layer(x))))));
    return x.size(0) > 3000 ? x.sin() : x.tanh();
  };
  EXPECT_THAT(export_torchscript(*layer, forward, at::randn({2, 1024}), file),
              HasSubstr("from 1 to 3000"));
}

TEST_F(ExportedShapes, APinnedDimensionIsNeverVaried) {
  const auto forward = [](const at::Tensor& x) {
    EXPECT_EQ(x.size(1), 3);
    return x.sum(1);
  };
  export_torchscript(nothing, forward, at::randn({2, 3}), file, ExportOptions().pin(0, -1));
  EXPECT_THAT(call({at::ones({5, 3})}).toTensor(), IsBitEqual(at::full({5}, 3.F)));
  EXPECT_THAT(refusal({at::ones({2, 4})}), HasSubstr("dimension 1 of input 0 must be 3, got 4"));
  EXPECT_ERROR(
      export_torchscript(nothing, forward, at::randn({2, 3}), file, ExportOptions().pin(0, 2)),
      "dimension 2 of input 0, which has 2");
}

TEST_F(ExportedShapes, AnInputMayHaveAnyStrides) {
  export_torchscript(
      nothing, [](const at::Tensor& x) { return x.contiguous().view({-1}); }, at::randn({2, 3}),
      file);
  const at::Tensor x = at::randn({4, 5}).t();
  EXPECT_THAT(call({x}).toTensor(), IsBitEqual(x.flatten()));
}

TEST_F(ExportedShapes, AStackRefusesAnotherWidthInEachMethod) {
  make_export_model("stack_autoencoder_tanh").write(file);
  EXPECT_THAT(refusal({at::rand({3, 1})}),
              HasSubstr("last dimension of the input must be 13, got 1"));
  EXPECT_THAT(refusal({at::rand({3, 1})}, "encode"), HasSubstr("must be 13, got 1"));
  EXPECT_THAT(refusal({at::rand({3, 1})}, "decode"), HasSubstr("must be 4, got 1"));
}

} // namespace
