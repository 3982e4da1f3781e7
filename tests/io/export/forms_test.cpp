// An exported file takes another type or other strides only if the module treats them alike.
#include "support/script_file.h"

#include <torch/nn/modules/linear.h>

namespace {

using testing::HasSubstr;

class ExportedForms : public ScriptFile {
 protected:
  torch::nn::Module nothing;
};

TEST_F(ExportedForms, AFloatTypeThatTakesAnotherBranchIsRefused) {
  for (const Forward& forward : std::vector<Forward>{
           [](const auto& x) { return x.scalar_type() == at::kDouble ? -x : x + 1; },
           [](const auto& x) { return x + (x.element_size() == 8 ? 1e-12 : 1e-6); },
           [](const auto& x) { return x.element_size() == 8 && x.size(0) > 500 ? -x : x + 1; }}) {
    export_torchscript(nothing, forward, at::randn({3}), file);
    EXPECT_THAT(refusal({at::ones({3}, at::kDouble)}),
                HasSubstr("the type of input 0 must be Float or Half or BFloat16"));
    const at::Tensor x = at::randn({5}, at::kHalf);
    EXPECT_THAT(call({x}).toTensor(), IsBitEqual(forward(x)));
  }
}

TEST_F(ExportedForms, AFileMayBeConvertedToATypeThatTakesTheSameBranch) {
  torch::nn::Linear layer(3, 2);
  const Forward forward = [&](const at::Tensor& x) {
    const at::Tensor y = layer(x);
    return y.scalar_type() == at::kBFloat16 ? y.clamp(-1, 1) : y;
  };
  export_torchscript(*layer, forward, at::randn({2, 3}), file);
  EXPECT_THAT(refusal({at::ones({2, 3}, at::kBFloat16)}), HasSubstr("the type of input 0"));
  torch::jit::Module loaded = torch::jit::load(file.string());
  loaded.to(at::kDouble);
  layer->to(at::kDouble);
  const at::Tensor x = at::randn({4, 3}, at::kDouble);
  EXPECT_THAT(loaded.forward({x}).toTensor(), IsNear(forward(x), 1e-12));
}

TEST_F(ExportedForms, ATableThatFollowsTheInputsTypeKeepsItsDigits) {
  const at::Tensor original = at::randn({3});
  at::Tensor table = original;
  for (const Forward& forward :
       std::vector<Forward>{[&](const auto& x) { return x + (table = table.type_as(x)); },
                            [&](const auto& x) { return x + (table = table.to(x.options())); },
                            [&](const auto& x) {
                              return x + (x.dtype() == table.dtype() ? table : table = table.to(x));
                            }}) {
    export_torchscript(nothing, forward, at::randn({2, 3}), file);
    EXPECT_THAT(table, IsBitEqual(original));
  }
}

TEST_F(ExportedForms, AMixtureOfFloatTypesThatWasNotTriedIsRefused) {
  const auto forward = [](const at::Tensor& a, const at::Tensor& b) {
    return a.dtype() == b.dtype() ? a + b : a - b;
  };
  export_torchscript(nothing, forward, std::tuple(at::randn({3}), at::randn({3})), file);
  EXPECT_THAT(refusal({at::ones({3}), at::ones({3}, at::kDouble)}),
              HasSubstr("the type of input 1 must be that of input 0"));
}

TEST_F(ExportedForms, AModuleThatLooksAtStridesTakesOnlyContiguousInputs) {
  for (const auto& is_special : std::vector<std::function<bool(const at::Tensor&)>>{
           [](const auto& x) { return !x.is_contiguous(); },
           [](const auto& x) {
             return x.suggest_memory_format() == at::MemoryFormat::ChannelsLast;
           },
           [](const auto& x) { return !x.is_non_overlapping_and_dense(); },
           [](const auto& x) { return x.stride(0) == 0; },
           [](const auto& x) { return x.size(0) > 500 && !x.is_contiguous(); }}) {
    const auto forward = [&](const at::Tensor& scale, const at::Tensor& x) {
      return scale.sum() * (is_special(x) ? -x : x + 1);
    };
    const std::string rules =
        export_torchscript(nothing, forward, std::tuple(at::randn({5}), at::randn({1, 3, 4, 4})),
                           file, ExportOptions().pin(1, 1).pin(1, 2).pin(1, 3));
    EXPECT_THAT(rules, testing::StartsWith("input 1 must be contiguous\ndimension 0"));
    const at::Tensor scale = at::randn({10}).slice(0, 0, 10, 2);
    const at::Tensor x = at::randn({2, 3, 4, 4});
    EXPECT_THAT(refusal({scale, x.transpose(2, 3)}), HasSubstr("input 1 must be contiguous"));
    EXPECT_THAT(call({scale, x}).toTensor(), IsNear(forward(scale, x), 1e-5));
  }
}

TEST_F(ExportedForms, AModuleThatCatchesAnErrorIsAcceptedOnlyWhereNoneIsThrown) {
  const Forward forward = [](const at::Tensor& x) {
    try {
      return x.view({-1}) + 1;
    } catch (const c10::Error&) {
      return x.sum(0);
    }
  };
  export_torchscript(nothing, forward, at::randn({3, 6}), file);
  EXPECT_THAT(refusal({at::ones({4, 2}).t()}), HasSubstr("input 0 must be contiguous"));
  const Forward transposing = [&](const at::Tensor& x) { return forward(x.t()); };
  EXPECT_ERROR(export_torchscript(nothing, transposing, at::randn({3, 6}), file),
               "catches the error");
}

TEST_F(ExportedForms, Float64IsRefusedWhereAFormulaMatchesOnlyAsFloat32) {
  const Forward single = [](const auto& x) { return x / std::sqrt(static_cast<float>(x.size(0))); };
  export_torchscript(nothing, single, at::randn({6}), file);
  EXPECT_EQ(refusal({at::ones({5000})}), "");
  EXPECT_THAT(refusal({at::ones({7}, at::kDouble)}), HasSubstr("the type of input 0"));
  export_torchscript(nothing, single, at::randn({6}, at::kDouble), file);
  EXPECT_THAT(refusal({at::ones({5000}, at::kDouble)}), HasSubstr("dimension 0 of input 0"));

  const Forward full = [](const auto& x) {
    return x / std::sqrt(x.size(0)) * (7.0 / static_cast<double>(x.size(0) + 1));
  };
  const at::Tensor x = at::ones({5000}, at::kDouble);
  for (const auto type : {at::kFloat, at::kDouble}) {
    export_torchscript(nothing, full, at::randn({6}, type), file);
    EXPECT_THAT(call({x}).toTensor(), IsNear(full(x), 1e-15));
  }
}

TEST_F(ExportedForms, AModuleThatLooksAtAnOffsetTakesOnlyInputsWithoutOne) {
  const Forward forward = [](const at::Tensor& x) {
    const at::Tensor y = x.contiguous();
    return y.as_strided(y.sizes(), {y.size(1), 1}, y.storage_offset()) + 1;
  };
  export_torchscript(nothing, forward, at::randn({3, 6}), file);
  const at::Tensor data = at::randn({4, 3});
  EXPECT_THAT(refusal({data.slice(0, 2)}), HasSubstr("the storage offset of input 0 must be 0"));
  EXPECT_THAT(call({data}).toTensor(), IsBitEqual(data + 1));
}

TEST_F(ExportedForms, AModuleWhoseValuesFollowStridesTakesOnlyContiguousInputs) {
  for (const auto& alias :
       std::vector<Forward>{[](const auto& y) { return y.reshape({-1}); },
                            [](const auto& y) { return y.flatten().slice(0, 128); },
                            [](const auto& y) { return y.contiguous(); },
                            [](const auto& y) { return y.as_strided({y.size(1)}, {1}); }}) {
    const Forward forward = [&](const at::Tensor& x) {
      at::Tensor y = x + 1;
      alias(y).mul_(2);
      return y;
    };
    export_torchscript(nothing, forward, at::randn({3, 6}), file, ExportOptions().pin(0, 0));
    EXPECT_THAT(refusal({at::ones({6, 3}).t()}), HasSubstr("input 0 must be contiguous"));
  }
}

TEST_F(ExportedForms, AWriteToAReshapedTensorWhoseSourceIsDoneWithTakesAnyLayout) {
  const Forward forward = [](const at::Tensor& x) { return (x + 1).flatten().relu_(); };
  export_torchscript(nothing, forward, at::randn({3, 6}), file);
  const at::Tensor x = at::randn({5, 4}).slice(0, 1).t();
  EXPECT_THAT(call({x}).toTensor(), IsBitEqual(forward(x)));
}

} // namespace
