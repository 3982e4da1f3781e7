#pragma once

#include "backend/cpu/processor.h"

#include <gtest/gtest.h>

namespace test {

using liestack::detail::InstructionSet;
using liestack::detail::OwnProducts;
using liestack::detail::Processor;

/// A test that runs once for each way in which the CPU can work, if this CPU can.
class OnEachProcessor : public testing::TestWithParam<Processor> {
 public:
  static auto all() {
    std::vector<Processor> processors{{InstructionSet::Baseline, OwnProducts::Small, false}};
    for (const auto set :
         {InstructionSet::Baseline, InstructionSet::Avx2, InstructionSet::Avx512}) {
      processors.insert(processors.end(), {{set, OwnProducts::Small}, {set, OwnProducts::All}});
    }
    return testing::ValuesIn(processors);
  }

  static std::string name(const testing::TestParamInfo<Processor>& each) {
    const Processor& processor = each.param;
    const std::string set =
        std::vector{"Baseline", "Avx2", "Avx512"}.at(static_cast<size_t>(processor.instructions));
    return !processor.has_own_backends
               ? "Tensors"
               : set + (processor.own_products == OwnProducts::All ? "OwnProducts" : "Blas");
  }

 protected:
  void SetUp() override {
    if (GetParam().instructions > found_.instructions) {
      GTEST_SKIP() << "this CPU lacks those instructions";
    }
    liestack::detail::processor() = GetParam();
  }

  void TearDown() override { liestack::detail::processor() = found_; }

 private:
  Processor found_ = liestack::detail::processor();
};

} // namespace test
