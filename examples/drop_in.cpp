// The smallest use: two lines keep a network's weights orthogonal while it learns to tell
// horizontal stripes from vertical ones.
#include <liestack/optim/adam.h>
#include <liestack/stiefel/tag.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>
#include <torch/utils.h>

#include <iostream>

struct Net : torch::nn::Module {
  torch::Tensor forward(const torch::Tensor& images) {
    return head(conv(images).relu().mean({2, 3}));
  }

  torch::nn::Conv2d conv = register_module("conv", torch::nn::Conv2d(1, 8, 3));
  torch::nn::Linear head = register_module("head", torch::nn::Linear(8, 2));
};

int main() {
  torch::manual_seed(0);
  Net net;
  liestack::make_orthogonal(net);                          // One.
  liestack::StiefelAdam optimizer(net.parameters(), 0.02); // Two.

  double accuracy = 0;
  for (int step = 0; step < 100; ++step) {
    const torch::Tensor labels = torch::randint(2, {64}, torch::kLong);
    const torch::Tensor stripes = torch::randn({64, 1, 8, 1}).expand({64, 1, 8, 8});
    const torch::Tensor images =
        torch::where(labels.view({64, 1, 1, 1}) == 0, stripes, stripes.mT());
    const torch::Tensor logits = net.forward(images);
    optimizer.zero_grad();
    torch::cross_entropy_loss(logits, labels).backward();
    optimizer.step();
    accuracy = logits.argmax(1).eq(labels).sum().item<double>() / 64;
  }
  std::cout << "accuracy " << accuracy << "\northogonality error "
            << liestack::orthogonality_error(net.conv->weight) << '\n';
}
