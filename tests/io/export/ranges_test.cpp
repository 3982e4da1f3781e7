// The rule of an exported file ends where the checks end, and the file is right up to there.
#include "io/export/size_arithmetic.h"
#include "support/script_file.h"

#include <torch/nn/modules/conv.h>

namespace {

using testing::HasSubstr;

class ExportedRange : public ScriptFile {
 protected:
  struct Range {
    int64_t least, most, step;
  };

  // That of dimension 0 of input 0.
  static Range first_range(const std::string& rules) {
    std::istringstream rule(rules.substr(rules.find("must be")));
    std::vector<int64_t> numbers;
    for (std::string word; rule >> word && word != "dimension";) {
      if (std::isdigit(word.front()) != 0) {
        numbers.push_back(std::stoll(word));
      }
    }
    return {numbers.at(0), numbers[numbers.size() > 1 ? 1 : 0],
            numbers.size() > 2 ? numbers[2] : 1};
  }

  // Exports `forward` of a vector. The file must be right at the first `sizes` sizes of its range
  // and at a tenth as many across it, and refuse the next. Returns the largest.
  int64_t checked_most(const Forward& forward, int64_t example, int64_t sizes) {
    const auto [least, most, step] =
        first_range(export_torchscript(nothing, forward, at::zeros({example}), file));
    torch::jit::Method method = torch::jit::load(file.string()).get_method("forward");
    const at::Tensor numbers = at::zeros({most + 1});
    const int64_t last = (most - least) / step;
    const int64_t stride = 1 + (last / (sizes / 10));
    for (int64_t k = last; k >= 0; k = k > sizes ? std::max(k - stride, sizes) : k - 1) {
      const at::Tensor x = numbers.slice(0, 0, least + (k * step));
      if (!method({x}).toTensor().equal(forward(x))) {
        ADD_FAILURE() << "wrong at " << x.size(0) << ", of " << least << " to " << most;
        break;
      }
    }
    EXPECT_THAT(refusal({numbers}), HasSubstr("dimension 0 of input 0 must be"));
    return most;
  }

  static Forward giving(const std::function<int64_t(int64_t)>& of_size) {
    return [=](const at::Tensor& x) { return x.new_full({1}, of_size(x.size(0)), at::kLong); };
  }

  torch::nn::Module nothing;
};

TEST_F(ExportedRange, AShareThatPartsFromItsFormulaEndsTheRange) {
  for (const auto& share : std::vector<std::function<int64_t(int64_t)>>{
           [](int64_t t) { return std::ceil(0.15 * t); }, [](int64_t t) { return t * 99 / 100; },
           [](int64_t t) { return t / 1.1; },
           [](int64_t t) { return t / 7.0 * 7 / 25; }}) { // Not t / 25 at 1,875.
    const Forward forward = [&](const at::Tensor& x) { return x.slice(0, 0, share(x.size(0))); };
    EXPECT_GE(checked_most(forward, 7, 2000), 20);
  }
}

TEST_F(ExportedRange, RandomArithmeticOnASizeIsRightOrRefused) {
  std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed): a test must repeat.
  int wide = 0;
  for (int number = 0; number < 60; ++number) {
    const SizeArithmetic size = random_arithmetic(random, 1 + (number % 3));
    const auto example = static_cast<int64_t>(2 + (random() % 40));
    SCOPED_TRACE(c10::str(size.text, "; from an example of ", example));
    const Forward in_pieces = [&](const at::Tensor& x) { // Counts the pieces of 500.
      at::Tensor count = x.new_zeros({1});
      for (int64_t start = 0; start < size.of(x.size(0)); start += 500) {
        count = count + 1;
      }
      return count;
    };
    wide += checked_most(number % 4 == 0 ? in_pieces : giving(size.of), example, 500) > 500;
  }
  EXPECT_GT(wide, 20) << "refusing everything would be right too";
}

TEST_F(ExportedRange, AMinimumFarFromTheExampleIsFollowed) {
  EXPECT_GT(checked_most(giving([](int64_t t) { return std::min<int64_t>(t, 480000); }), 7, 100),
            480000);
}

TEST_F(ExportedRange, AMinimumThatShowsOnlyWhenTwoSizesAreSmallIsRightOrRefused) {
  const Forward forward = [](const at::Tensor& x) {
    return x.new_full({1}, std::min<int64_t>((x.size(0) + x.size(1)) / 2, 2));
  };
  export_torchscript(nothing, forward, at::zeros({3, 7}), file);
  for (int64_t number = 0; number < 16; ++number) {
    const at::Tensor x = at::zeros({1 + (number / 4), 1 + (number % 4)});
    EXPECT_TRUE(!refusal({x}).empty() || call({x}).toTensor().equal(forward(x))) << x.sizes();
  }
}

TEST_F(ExportedRange, ARareBranchEndsTheRangeBeforeItsFirstSize) {
  // The ladder of sizes meets it only at 385.
  EXPECT_EQ(checked_most(giving([](int64_t t) { return t % 385 % 190 == 0 ? 2 : 1; }), 7, 400),
            189);
}

TEST_F(ExportedRange, ARealNumberThatDecidesASizeMustMatchToTheLastBit) {
  checked_most([](const at::Tensor& x) { return at::arange(x.size(0) / 1.1); }, 7, 300);
  checked_most([](const at::Tensor& x) { return at::arange(x.size(0) * 0.1F); }, 7, 300);
  EXPECT_GT(checked_most([](const at::Tensor& x) { return at::arange(x.size(0) * 0.1); }, 7, 300),
            300);
}

TEST_F(ExportedRange, AConvolutionalNetworkTakesABatchOf1000UnlessItLoopsOverPieces) {
  torch::nn::Conv2d convolution(torch::nn::Conv2dOptions(3, 4, 3).stride(2));
  const Forward whole = [&](const at::Tensor& x) { return convolution(x).relu().mean({2, 3}); };
  const Forward in_pieces = [&](const at::Tensor& x) {
    std::vector<at::Tensor> pieces;
    for (int64_t row = 0; row < x.size(0); row += 128) {
      pieces.push_back(whole(x.slice(0, row, row + 128)));
    }
    return at::cat(pieces);
  };
  const at::Tensor example = at::randn({2, 3, 224, 224});
  const at::Tensor x = at::randn({1000, 3, 9, 9});
  const std::string rules = export_torchscript(*convolution, whole, example, file);
  EXPECT_THAT(call({x}).toTensor(), IsNear(whole(x), 1e-5));
  EXPECT_THAT(rules, HasSubstr("dimension 3 of input 0 must be from 3 to 131072"));

  export_torchscript(*convolution, in_pieces, example, file);
  EXPECT_THAT(refusal({x}), testing::EndsWith("must be from 1 to 128, got 1000\n"));
}

TEST_F(ExportedRange, CommonLayersAreCheckedFarBeyondWhatCouldBeRun) {
  const at::Tensor kernel = at::randn({4, 4, 3, 3});
  const at::Tensor ones = at::ones({4});
  const auto forward = [&](const at::Tensor& x) {
    const at::Tensor volume = x.unsqueeze(1);
    return std::vector{
        at::conv2d(x, kernel, {}, {2, 3}, {1, 2}, {2, 1}),
        at::conv_transpose2d(x, kernel, {}, {2, 3}, {1, 0}, {1, 2}, 2),
        at::im2col(x, {2, 3}, {2, 1}, {1, 0}, {3, 2}),
        at::max_pool3d(volume, {2, 3, 2}, {1, 2, 3}, {0, 1, 1}, 1, /*ceil_mode=*/true),
        at::adaptive_avg_pool2d(x, {2, 3}),
        at::adaptive_avg_pool3d(volume, {1, 2, 3}),
        at::reflection_pad2d(x, {1, 2, 3, 0}),
        at::grid_sampler(x, x.narrow(3, 0, 2), 0, 0, false),
        at::batch_norm(at::group_norm(x, 2), ones, ones, ones, ones, false, 0, 1e-5, false),
        at::instance_norm(at::layer_norm(x, {8}), {}, {}, {}, {}, true, 0, 1e-5, false),
        at::log_sigmoid(at::hardswish(at::hardtanh(at::prelu(x, ones)))).relu_(),
        at::channel_shuffle(x.flip({1}).roll(1, 2), 2).index_select(2, at::arange(3)),
        at::where(x.isnan(), x.max(), x.min()),
        x.var(1) + std::get<0>(at::var_mean(x, 1)) + x.std() + std::get<1>(at::std_mean(x, 1)),
        at::scaled_dot_product_attention(x, x.narrow(2, 0, 3), x.narrow(2, 0, 3).narrow(3, 0, 2)),
        at::fft_fft(at::fft_rfft(x)).abs()};
  };
  EXPECT_THAT(export_torchscript(nothing, forward, at::randn({2, 4, 7, 8}), file,
                                 ExportOptions().pin(0, 1).pin(0, 2).pin(0, 3)),
              HasSubstr("dimension 0 of input 0 must be from 1 to 1048576"));
}

TEST_F(ExportedRange, WithoutRehearsalsTheRuleEndsAtTheLargestRun) {
  int64_t largest = 0;
  const Forward forward = [&](const at::Tensor& x) {
    const at::Tensor sums = x.sum(1);
    at::Tensor positive = sums.index({sums > 0}); // Its shape depends on values.
    largest = std::max(largest, x.size(0));
    return positive;
  };
  const std::string rules =
      export_torchscript(nothing, forward, at::randn({3, 1024}), file, ExportOptions().pin(0, 1));
  const int64_t most = first_range(rules).most;
  EXPECT_EQ(most, largest);
  EXPECT_GT(most, 1000);
  EXPECT_LT(most, 100000);
}

TEST_F(ExportedRange, TheErrorAtTheEndOfTheChecksNamesTheOptionThatWidensIt) {
  const Forward third = giving([](int64_t t) { return t / 3; });
  const at::Tensor x = at::zeros({50000});
  export_torchscript(nothing, third, at::zeros({7}), file);
  EXPECT_THAT(refusal({x}), HasSubstr("ExportOptions().trust_up_to(0, 0, size)"));
  for (const int64_t most : {int64_t{INT64_MAX}, int64_t{50000}}) {
    export_torchscript(nothing, third, at::zeros({7}), file,
                       ExportOptions().trust_up_to(0, -1, most));
    EXPECT_THAT(call({x}).toTensor(), IsBitEqual(third(x)));
  }
  EXPECT_THAT(refusal({at::zeros({50001})}), HasSubstr("from 1 to 50000, got 50001"));
}

TEST_F(ExportedRange, TrustDoesNotOverruleWhatWasSeen) {
  const auto export_with = [&](const ExportOptions& options) {
    const Forward forward = [](const at::Tensor& x) { return x.size(0) > 5000000 ? -x : x + 1; };
    export_torchscript(nothing, forward, at::zeros({7}), file, options);
  };
  EXPECT_ERROR(export_with(ExportOptions().trust_up_to(0, 0, 6000000)), "but past 5000000");
  EXPECT_ERROR(export_with(ExportOptions().trust_up_to(0, 0, 6)), "less than the example's 7");
  EXPECT_ERROR(export_with(ExportOptions().trust_up_to(0, 1, 9)), "trust_up_to names dimension 1");
  EXPECT_ERROR(export_with(ExportOptions().trust_up_to(0, 0, 9).pin(0, 0)), "both pin and");
  EXPECT_FALSE(std::filesystem::exists(file));
}

TEST_F(ExportedRange, ACacheThatGrowsDuringTheExportHasItsValues) {
  at::Tensor cache = at::ones({5000, 64});
  const Forward forward = [&](const at::Tensor& x) {
    if (x.size(0) > cache.size(0)) {
      cache = at::ones({x.size(0), 64});
    }
    return x + cache.slice(0, 0, x.size(0));
  };
  export_torchscript(nothing, forward, at::zeros({3, 64}), file);
  EXPECT_GT(cache.size(0), 5000);
  EXPECT_THAT(cache, IsBitEqual(at::ones(cache.sizes())));
}

TEST_F(ExportedRange, AStackTakesAnyBatch) {
  export_torchscript(make_encoder({RBM(1, 1)}), file);
  EXPECT_EQ(call({at::zeros({2000000, 1})}).toTensor().size(0), 2000000);
}

TEST_F(ExportedRange, ARealNumberThatIsLaterRoundedMustMatchToTheLastBit) {
  const auto bins = [](const at::Tensor& x) {
    return at::arange(x.size(0) + 1) * (7.0F / static_cast<float>(x.size(0)));
  };
  checked_most([&](const at::Tensor& x) { return bins(x).to(at::kLong); }, 6, 100);
  checked_most([&](const at::Tensor& x) { return (bins(x) + 1).floor(); }, 6, 100);
  checked_most(
      [&](const at::Tensor& x) {
        const at::Tensor padded = at::zeros({x.size(0) + 2});
        padded.slice(0, 1).copy_(bins(x));
        return padded.floor();
      },
      6, 100);
}

TEST_F(ExportedRange, ARootOrAReciprocalOfASizeMatchesToTheLastBit) {
  const auto forward = [](const at::Tensor& x) {
    const auto t = static_cast<double>(x.size(0));
    const at::Tensor places = at::arange(x.size(0), at::kDouble);
    return (places * (1 / t) * 10).floor() + (places / std::sqrt(t)).floor() +
           (places * (1 / std::sqrt(t))).floor();
  };
  EXPECT_GT(checked_most(forward, 6, 100), 100'000);
}

} // namespace
