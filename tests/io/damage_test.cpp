// A file with a flipped bit, or cut short, gives the same model or an error.
#include "io/version1/runs.h"
#include "support/checksum.h"
#include "support/fixtures.h"

#include <torch/csrc/jit/serialization/import.h>
#include <torch/serialize.h>
#include <zlib.h>

#include <random>

namespace {

class Damage : public testing::Test {
 protected:
  using Read = std::function<std::vector<at::Tensor>()>;

  void expect_same_or_error(const Read& read, int trials = 600) const {
    const std::string whole = read_file(file);
    const std::vector<at::Tensor> expected = read();
    std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed): the test must repeat.
    int refused = 0;
    for (int trial = 0; trial < trials; ++trial) {
      std::string bytes = whole;
      const size_t at = random() % bytes.size();
      bytes[at] = static_cast<char>(bytes[at] ^ (1 << (random() % 8)));
      write_file(file, trial % 6 == 0 ? whole.substr(0, at) : bytes);
      try {
        const std::vector<at::Tensor> actual = read();
        ASSERT_NE(trial % 6, 0) << "cut at " << at;
        ASSERT_EQ(actual.size(), expected.size()) << "byte " << at;
        for (size_t i = 0; i < actual.size(); ++i) {
          ASSERT_THAT(actual[i], IsBitEqual(expected[i])) << "byte " << at;
        }
      } catch (const std::exception&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, trials / 3);
  }

  void take_version1(const std::string& name) const {
    write_file(file, read_file(TESTS_DIRECTORY "/io/version1/" + name));
  }

  // The steps that follow show the state and the options.
  [[nodiscard]] std::vector<at::Tensor> resume_adam() const {
    StiefelAdam optimizer(version1::parameters());
    torch::load(optimizer, file);
    version1::take_steps(optimizer, 5, 6);
    return optimizer.param_groups().front().params();
  }

  TemporaryFolder folder;
  std::filesystem::path file = folder / "file.pt";
  at::Tensor inputs = version1::inputs();
};

TEST(Checksum, IsZlibsAtEveryLength) {
  const at::Tensor bytes = at::randint(256, {400}, at::kByte);
  for (uint32_t size = 0; size < 400; ++size) {
    EXPECT_EQ(liestack::detail::checksum(liestack::detail::bytes_in(bytes).substr(1, size), size),
              crc32(size, bytes.const_data_ptr<uint8_t>() + 1, size));
  }
}

TEST_F(Damage, InAStackOfEitherVersion) {
  const Read read = [&] {
    Stack stack = load_stack(file);
    std::vector<at::Tensor> seen = stack->parameters();
    seen.push_back(stack(inputs));
    seen.push_back(at::tensor({is_tagged_orthonormal(stack->layers()[1]->weight) ? 1 : 0}));
    return seen;
  };
  save_stack(make_classifier(version1::layers(), 3), file);
  expect_same_or_error(read);
  take_version1("classifier.pt");
  expect_same_or_error(read);
}

TEST_F(Damage, InTheNameOfAnOptionalTensorIsAnError) {
  take_version1("classifier.pt");
  std::string bytes = read_file(file);
  bytes.at(bytes.find("1.gain") + 2) ^= 1;
  write_file(file, bytes);
  EXPECT_ERROR(load_stack(file), "is damaged: its part data.pkl does not match its checksum");
}

TEST_F(Damage, InWeightsOfEitherVersion) {
  const Read read = [&] {
    const AnyLayer layer = version1::layers()[1];
    load_weights(layer.module(), file);
    return std::vector{layer.module().parameters()[0], layer->encoder()(inputs.slice(1, 2))};
  };
  save_weights(version1::layers()[1].module(), file);
  expect_same_or_error(read);
  take_version1("lie.pt");
  expect_same_or_error(read);
}

TEST_F(Damage, InASnapshotOfEitherVersion) {
  const Read read = [&] {
    std::vector<at::Tensor> seen;
    for (const auto& [name, tensor] : checkpoint_file(file).load()) {
      seen.push_back(tensor.nan_to_num());
      seen.push_back(at::tensor(std::vector<int32_t>(name.begin(), name.end())));
    }
    return seen;
  };
  pretrain(version1::layers(), inputs, version1::schedule().checkpoint(checkpoint_file(file)));
  expect_same_or_error(read);
  take_version1("fine-tuning.pt");
  expect_same_or_error(read);
}

TEST_F(Damage, InOptimizerStateIsFoundByTorchLoadItself) {
  StiefelAdam optimizer(version1::parameters(), torch::optim::AdamOptions(0.02).amsgrad(true));
  version1::take_steps(optimizer, 0, 5);
  torch::save(optimizer, file);
  expect_same_or_error([&] { return resume_adam(); }, 300);
}

TEST_F(Damage, InOptimizerStateOfVersion1IsFoundByCheckIntact) {
  take_version1("adam.pt");
  expect_same_or_error([&] {
    check_intact(file);
    return resume_adam();
  });
}

TEST_F(Damage, InAnExportedModelIsFoundByCheckIntact) {
  export_torchscript(make_classifier(version1::layers(), 3), file);
  expect_same_or_error(
      [&] {
        check_intact(file);
        return std::vector{torch::jit::load(file.string()).forward({inputs}).toTensor()};
      },
      300);
}

} // namespace
