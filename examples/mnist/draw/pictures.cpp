#include "draw/pictures.h"

#include <png.h>
#include <torch/utils.h>

namespace mnist {
namespace {

constexpr int64_t kColumns = 16;

// `pixels` is height × width × (1 or 3), in [0, 1].
std::string encode_png(const at::Tensor& pixels) {
  const at::Tensor bytes = pixels.clamp(0, 1).mul(255).round().to(at::kCPU, at::kByte).contiguous();
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.height = bytes.size(0);
  image.width = bytes.size(1);
  image.format = bytes.size(2) == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  TORCH_CHECK(png_image_write_to_memory(&image, file.data(), &size, 0, bytes.const_data_ptr(), 0,
                                        nullptr) != 0,
              "cannot encode a PNG: ", image.message);
  file.resize(size);
  return file;
}

std::string draw_grid(const at::Tensor& images, const Split& split, int64_t columns = kColumns) {
  columns = std::min(columns, images.size(0));
  const int64_t rows = (images.size(0) + columns - 1) / columns;
  const at::Tensor tiles =
      at::constant_pad_nd(images.detach().reshape({-1, split.height, split.width}),
                          {1, 1, 1, 1, 0, (rows * columns) - images.size(0)}, 1);
  return encode_png(tiles.view({rows, columns, split.height + 2, split.width + 2})
                        .transpose(1, 2)
                        .reshape({rows * (split.height + 2), -1, 1}));
}

} // namespace

std::string draw_filters(const at::Tensor& weight, const Split& split) {
  const at::Tensor filters = weight.detach().slice(0, 0, 6 * kColumns);
  return draw_grid(0.5 + 0.5 * filters / filters.abs().amax(1, true).clamp_min(1e-12), split);
}

std::string draw_reconstructions(const liestack::Stack& autoencoder, const Split& split) {
  const int64_t columns = std::min(kColumns, split.size());
  const int64_t rows = std::min<int64_t>(3, split.size() / columns);
  const at::Tensor originals = split.images.slice(0, 0, rows * columns).view({rows, columns, -1});
  return draw_grid(at::stack({originals, autoencoder->forward(originals)}, 1).flatten(0, 2), split,
                   columns);
}

std::string draw_samples(const liestack::RBM& rbm, const Split& split, uint64_t seed) {
  constexpr int64_t kGibbsSteps = 5000;
  const liestack::Noise noise(seed);
  const at::Tensor mean = split.images.mean(0).expand({6 * kColumns, -1});
  const at::Tensor start = noise.fork(0).uniform_like(mean).lt_(mean);
  return draw_grid(rbm->forward(rbm->gibbs(start, kGibbsSteps, noise.fork(1))), split);
}

std::string draw_map(const at::Tensor& codes, const Split& split) {
  const int64_t side =
      32 * std::min<int64_t>(64, std::max({split.height, split.width, int64_t{8}}));
  const at::Tensor points = codes.detach().cpu();
  // A few outliers must not squeeze the rest together.
  const at::Tensor low = points.quantile(0.002, 0);
  const at::Tensor span = (points.quantile(0.998, 0) - low).clamp_min(1e-12);
  const at::Tensor places = ((points - low) / span).clamp(0, 1).mul(side - 1).to(at::kLong);
  const at::Tensor palette =
      at::tensor({31,  119, 180, 255, 127, 14,  44, 160, 44, 214, 39,  40, 148, 103, 189,
                  140, 86,  75,  227, 119, 194, 64, 64,  64, 168, 169, 24, 23,  190, 207})
          .view({10, 3}) /
      255.0;
  const at::Tensor colours = palette.index_select(0, split.labels.cpu() % 10);

  // A pale dot for every image, and the image itself wherever there is room.
  const at::Tensor canvas = at::ones({side + split.height, side + split.width, 3});
  const at::Tensor taken = at::zeros({side + split.height, side + split.width}, at::kBool);
  const auto patch = [&](const at::Tensor& of, int64_t i) {
    return of.narrow(0, places[i][1].item<int64_t>(), split.height)
        .narrow(1, places[i][0].item<int64_t>(), split.width);
  };
  for (int64_t i = 0; i < split.size(); ++i) {
    patch(canvas, i)
        .slice(0, split.height / 2, (split.height / 2) + 3)
        .slice(1, split.width / 2, (split.width / 2) + 3)
        .copy_(0.6 + 0.4 * colours[i]);
  }
  for (int64_t i = 0; i < split.size(); ++i) {
    if (!patch(taken, i).any().item<bool>()) {
      patch(taken, i).fill_(true);
      patch(canvas, i).lerp_(colours[i],
                             split.images[i].cpu().view({split.height, split.width, 1}));
    }
  }
  return encode_png(canvas);
}

} // namespace mnist
