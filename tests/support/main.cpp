#include "support/seed.h"

#include <gtest/gtest.h>

namespace {

// Every test starts from the same seed, whichever tests ran before it.
class Seeder : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override { test::seed_torch(); }
};

} // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  GTEST_FLAG_SET(death_test_style,
                 "threadsafe"); // A new process: LibTorch's threads do not survive a fork.
  testing::UnitTest::GetInstance()->listeners().Append(new Seeder);
  return RUN_ALL_TESTS();
}
