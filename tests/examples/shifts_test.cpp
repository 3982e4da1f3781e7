#include "data/shifts.h"
#include "support/fixtures.h"

namespace {

TEST(RandomShifts, MoveThatShareOfImagesByOnePixelAndLetBlanksIn) {
  const at::Tensor image = at::arange(1.0, 7.0);
  const mnist::Split like{.images = image, .labels = at::zeros({1}), .height = 2, .width = 3};
  const at::Tensor images = mnist::random_shifts(like, 0.4)(image.repeat({4000, 1}), Noise(0));
  const auto share_of = [&](std::initializer_list<float> pixels) {
    return images.eq(at::tensor(pixels)).all(1).to(at::kDouble).mean().item<double>();
  };
  EXPECT_NEAR(share_of({1, 2, 3, 4, 5, 6}), 0.6, 0.03);
  EXPECT_NEAR(share_of({2, 3, 0, 5, 6, 0}), 0.1, 0.02);
  EXPECT_NEAR(share_of({0, 1, 2, 0, 4, 5}), 0.1, 0.02);
  EXPECT_NEAR(share_of({4, 5, 6, 0, 0, 0}), 0.1, 0.02);
  EXPECT_NEAR(share_of({0, 0, 0, 1, 2, 3}), 0.1, 0.02);
}

} // namespace
