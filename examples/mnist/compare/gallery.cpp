#include "compare/html.h"
#include "compare/report.h"
#include "draw/pictures.h"

namespace mnist {

std::string gallery(const Study& study) {
  const Dataset& data = study.data;
  const auto trained = [&](const Method& method, int64_t epochs) {
    Settings settings = study.settings(method, 0);
    settings.layers.resize(1);
    settings.pretrain_epochs = epochs;
    return pretrained_layers(settings, data);
  };
  std::string figures;
  for (const Method& method : {kLie, kSae, kRbmCd, kRbmReba}) {
    const Layers layers = trained(method, 5);
    figures += html::picture(title_of(method.name) + ": filters",
                             draw_filters(layers.front()->encoder()->weight, data.test));
    figures += html::picture(title_of(method.name) + ": images above their reconstructions",
                             draw_reconstructions(liestack::make_autoencoder(layers), data.test));
  }
  for (const Method& method : {kRbmCd, kRbmPcd}) {
    figures += html::picture(title_of(method.name) + ": Gibbs samples, after 10 epochs",
                             draw_samples(as_rbm(trained(method, 10).front()), data.train, 0));
  }
  return figures;
}

} // namespace mnist
