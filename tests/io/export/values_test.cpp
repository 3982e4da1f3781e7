// A value that C++ reads out of a tensor never ends up in a file.
#include "support/script_file.h"

#include <torch/nn/modules/linear.h>

#include <thread>

namespace {

class ExportedValues : public ScriptFile {
 protected:
  void expect_refused(const Forward& forward, const at::Tensor& example, const std::string& cause) {
    write_file(file, "earlier");
    EXPECT_ERROR(export_torchscript(module, forward, example, file), cause);
    EXPECT_EQ(read_file(file), "earlier");
  }

  torch::nn::Module module;
};

TEST_F(ExportedValues, ItemIsRefusedWhateverTheExample) {
  for (const auto type : {at::kFloat, at::kBFloat16, at::kLong, at::kByte, at::kBool}) {
    for (const at::Tensor& example : {at::zeros({2, 3}, type), at::ones({1, 1}, type)}) {
      expect_refused([](const at::Tensor& x) { return x * x.max().item<float>(); }, example,
                     c10::str("item() of a ", type, " tensor"));
    }
  }
}

TEST_F(ExportedValues, EveryWayToReadIsRefusedEvenOnABranchThatNoInputTakes) {
  const auto unless = [](bool never, const at::Tensor& x) { return never ? -x : x + 1; };
  const std::vector<std::pair<std::string, Forward>> cases{
      {"item()", [&](const at::Tensor& x) { return unless(x.sum().item<double>() == 1e9, x); }},
      {"is_nonzero()",
       [&](const at::Tensor& x) { return unless(x.sum().eq(1e9).is_nonzero(), x); }},
      {"equal()", [&](const at::Tensor& x) { return unless(x.equal(x + 1), x); }},
      {"equal()", [&](const at::Tensor& x) { return unless(x[0].equal(x[0] + 1), x); }},
      {"allclose()", [&](const at::Tensor& x) { return unless(x.allclose(x + 1), x); }},
      {"data_ptr()", [&](const at::Tensor& x) { return unless(*x.data_ptr<float>() == 1e9, x); }},
      {"data_ptr()",
       [&](const at::Tensor& x) { return unless(x.exp().const_data_ptr() == nullptr, x); }},
      {"accessor",
       [&](const at::Tensor& x) { return unless(x.accessor<float, 3>()[0][0][0] == 1e9, x); }},
      {"data()", [&](const at::Tensor& x) { return x + x.data().sign() * 0; }},
      {"item()", [&](const at::Tensor& x) {
         const at::Tensor copy = at::zeros({2});
         copy[1] = x.sum();
         return unless(copy.sum().item<double>() == 1e9, x);
       }}};
  for (const auto& [cause, forward] : cases) {
    expect_refused(forward, at::zeros({2, 3, 4}), cause);
  }
}

TEST_F(ExportedValues, ASizeThatDependsOnValuesIsComputedOrRefused) {
  expect_refused([](const at::Tensor& x) { return x * x.nonzero().size(0); }, at::rand({2, 3}),
                 "aten::nonzero");
  expect_refused([](const at::Tensor& x) { return x * x.nonzero().size(0); },
                 at::zeros({2, 3}, at::kLong), "aten::nonzero");
  const Forward sum_by_count = [](const at::Tensor& x) {
    const at::Tensor positive = x.index({x > 0});
    return positive.sum() * positive.size(0);
  };
  export_torchscript(module, sum_by_count, at::rand({2, 3}), file);
  const at::Tensor x = at::randn({5, 4});
  EXPECT_THAT(call({x}).toTensor(), IsNear(sum_by_count(x), 1e-5));
}

TEST_F(ExportedValues, AWeightMayBeReadAndOurOwnLayersChecksDoNotCount) {
  RBM rbm(6, 4);
  const Forward forward = [&](const at::Tensor& x) {
    return rbm->encode(x) * rbm->weight.type_as(x).max().item<double>();
  };
  export_torchscript(*rbm, forward, at::rand({2, 6}), file);
  const at::Tensor x = at::rand({5, 6});
  EXPECT_THAT(call({x}).toTensor(), IsNear(forward(x), 1e-6));
}

TEST_F(ExportedValues, ATableInMemoryThatIsFreedAfterTheCallIsKept) {
  const Forward forward = [](const at::Tensor& x) {
    std::vector<float> table(size_t{100} * 4096, 0.5);
    return x + torch::from_blob(table.data(), {100, 4096}).clone().slice(0, 0, x.size(0));
  };
  export_torchscript(module, forward, at::rand({6, 4096}), file);
  const at::Tensor x = at::rand({9, 4096});
  EXPECT_THAT(call({x}).toTensor(), IsBitEqual(x + 0.5));
}

TEST_F(ExportedValues, WorkOnAnotherThreadIsRefused) {
  const Forward forward = [](const at::Tensor& x) {
    at::Tensor sine;
    std::thread([&] { sine = x.sin(); }).join();
    return x + sine;
  };
  expect_refused(forward, at::zeros({2, 3}), "other threads");
}

TEST_F(ExportedValues, AStateKeptInCppIsRefusedAndLeftReadable) {
  at::Tensor state = at::zeros({});
  expect_refused([&](const at::Tensor& x) { return x + (state = state + x.sum()); },
                 at::ones({2, 3}), "keeps a state between calls");
  EXPECT_GT(state.item<double>(), 0);
}

TEST_F(ExportedValues, AMaskCachedByLengthFixesOnlyTheLength) {
  at::Tensor mask;
  const Forward forward = [&](const at::Tensor& x) {
    if (!mask.defined() || mask.size(0) != x.size(1)) {
      mask = at::ones({x.size(1), x.size(1)}).triu();
    }
    return x.mm(mask);
  };
  export_torchscript(module, forward, at::rand({2, 3}), file);
  const at::Tensor x = at::rand({5, 3});
  EXPECT_THAT(call({x}).toTensor(), IsNear(x.cumsum(1), 1e-6));
  EXPECT_THAT(refusal({at::rand({2, 4})}), testing::HasSubstr("dimension 1 of input 0"));
}

TEST_F(ExportedValues, BuffersAndRandomNumbersAreLeftAsTheyWere) {
  const at::Tensor calls = module.register_buffer("calls", at::zeros({}));
  const Forward forward = [&](const at::Tensor& x) { return x + calls.add_(1) + at::rand_like(x); };
  const at::Tensor x = at::zeros({2, 3});
  at::manual_seed(3);
  export_torchscript(module, forward, x, file);
  const at::Tensor actual = call({x}).toTensor();
  at::manual_seed(3);
  EXPECT_THAT(actual, IsBitEqual(1 + at::rand_like(x)));
  EXPECT_EQ(calls.item<double>(), 0);
}

TEST_F(ExportedValues, AnExampleThatTheModuleRejectsGivesItsError) {
  EXPECT_ERROR(export_torchscript(torch::nn::Linear(4, 2), at::rand({2, 3}), file),
               "cannot be traced on the example: ");
  EXPECT_ERROR(export_torchscript(torch::nn::Linear(4, 2), at::rand({2, 3}), file),
               "mat1 and mat2 shapes cannot be multiplied");
}

TEST_F(ExportedValues, DataOfATensorTooLargeToRehearseEndsTheRange) {
  const Forward forward = [](const at::Tensor& x) { return x * at::ones({x.size(0)}).data(); };
  EXPECT_THAT(export_torchscript(module, forward, at::rand({6}), file),
              testing::HasSubstr("must be 6"));
}

TEST_F(ExportedValues, AWayToWriteThatTheTraceCannotSeeIsRefusedThoughTheExampleWritesNothing) {
  for (const auto& fill : std::vector<std::function<void(const at::Tensor&)>>{
           [](const auto& mask) { static_cast<void>(mask.template accessor<float, 1>()); },
           [](const auto& mask) { static_cast<void>(mask.slice(0, 1).data_ptr()); },
           [](const auto& mask) { mask.data().slice(0, 128).zero_(); }}) {
    const Forward forward = [&](const at::Tensor& x) {
      const at::Tensor mask = at::ones({x.size(0)});
      fill(mask);
      return x * mask.to(x.options());
    };
    expect_refused(forward, at::rand({6}), "does not see writes");
  }
}

TEST_F(ExportedValues, AWriteThroughAPointerAtLargerSizesEndsTheRangeBeforeThem) {
  const Forward forward = [](const at::Tensor& x) {
    const at::Tensor mask = at::ones({x.size(0)});
    for (int64_t i = 0; i + 32 < x.size(0); ++i) {
      mask.data_ptr<float>()[i] = 0;
    }
    return x * mask;
  };
  EXPECT_THAT(export_torchscript(module, forward, at::rand({6}), file),
              testing::HasSubstr("from 1 to 32\n"));
}

TEST_F(ExportedValues, ATensorMadeFromNumbersOrReadThroughAConstPointerIsKept) {
  const Forward forward = [](const at::Tensor& x) {
    const at::Tensor listed = torch::tensor({1.0, 2.0});
    const at::Tensor copied = torch::tensor(std::vector<float>{3, 4});
    const at::Tensor twos = at::ones({2}) * 2;
    const float two = *twos.const_data_ptr<float>();
    return (x * listed + copied) * copied * listed * twos * two;
  };
  export_torchscript(module, forward, at::rand({3, 2}), file);
  const at::Tensor x = at::rand({50, 2});
  EXPECT_THAT(call({x}).toTensor(), IsBitEqual(forward(x)));
}

} // namespace
