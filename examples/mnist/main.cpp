// The command line. It includes no LibTorch header that it can avoid, to compile beside the rest.
#include "commands.h"
#include "interrupt.h"
#include "recipes.h"

#include <CLI/CLI.hpp>
#include <c10/util/Exception.h>

#include <cstdio>
#include <iostream>

namespace {

struct Arguments {
  mnist::Settings settings;
  mnist::Places places;
  std::string recipe;
  std::filesystem::path model;
  bool quick = false;
};

CLI::Range between(int64_t least, int64_t most) {
  return {least, most, ""};
}

CLI::Validator real_below(double limit) {
  return {[limit](const std::string& text) {
            double value = -1;
            const bool fits = CLI::detail::lexical_cast(text, value) && value >= 0 && value < limit;
            return fits ? "" : c10::str("must be at least 0 and below ", limit, ", got ", text);
          },
          ""};
}

CLI::App* add_command(CLI::App& app, const std::string& name, const std::string& purpose,
                      mnist::Places& places) {
  CLI::App* command = app.add_subcommand(name, purpose);
  command->add_option("--data", places.data, "Folder of the IDX files, gzipped or not")
      ->type_name("DIR")
      ->required();
  command->add_option("--device", places.device, "cpu (default), cuda, cuda:1, ...");
  return command;
}

CLI::Option* add_output(CLI::App& command, mnist::Places& places) {
  command.add_option("--out", places.out, "Folder for the results")
      ->type_name("DIR")
      ->required()
      ->check([](const std::string& text) { return text.empty() ? "is empty" : ""; });
  return command.add_flag("--overwrite", places.overwrite, "Replace the run that is in --out");
}

void add_run_options(CLI::App& command, Arguments& arguments,
                     const std::vector<std::string>& methods,
                     const std::vector<std::string>& recipes) {
  mnist::Settings& settings = arguments.settings;
  CLI::Option* overwrite = add_output(command, arguments.places);
  command
      .add_flag("--resume", arguments.places.resume, "Go on with the run in --out, if there is one")
      ->excludes(overwrite);
  command.add_option("--method", settings.method, "The first is the default")
      ->check(CLI::IsMember(methods));
  command
      .add_option("--recipe", arguments.recipe,
                  "A long run's settings, which other options override")
      ->check(CLI::IsMember(recipes));
  command.add_option("--k", settings.k, "Gibbs steps per update of an RBM")
      ->check(between(1, 10'000));
  command.add_option("--seed", settings.seed, "Equal seeds give equal results (default 0)")
      ->check(between(0, INT64_MAX));
  command.add_flag("--validate", settings.validate,
                   "Score on the last sixth of the training images, held out, not on the test set");
}

void add_stack_options(CLI::App& command, mnist::Settings& settings) {
  command.add_option("--layers", settings.layers, "Hidden widths, such as 256,128")
      ->delimiter(',')
      ->check(between(1, 16'384));
  command.add_option("--activation", settings.activation, "Of lie, none and plain")
      ->check(CLI::IsMember({"sigmoid", "tanh", "relu"}));
  command.add_flag("--paper", settings.paper,
                   "The Lie paper's form: no centring, no gain, plain geodesic descent");
  command.add_option("--pretrain-epochs", settings.pretrain_epochs, "Per layer")
      ->check(between(0, 1'000'000));
  command.add_option("--pretrain-lr", settings.pretrain_lr, "First rate of pretraining")
      ->check(real_below(1e6));
  command.add_option("--epochs", settings.epochs, "Of fine-tuning; 0 skips it")
      ->check(between(0, 1'000'000));
  command.add_option("--batch", settings.batch, "Rows per step of fine-tuning")
      ->check(between(1, INT32_MAX));
  command.add_option("--lr", settings.lr, "First rate of fine-tuning; it falls linearly to 0")
      ->check(real_below(1e6));
}

void define_commands(CLI::App& app, Arguments& arguments) {
  mnist::Settings& settings = arguments.settings;
  app.require_subcommand(1);

  CLI::App* train =
      add_command(app, "train", "Pretrain, fine-tune and export a classifier", arguments.places);
  add_run_options(*train, arguments,
                  {"lie", "none", "rbm-cd", "rbm-reba", "rbm-hybrid", "rbm-pcd", "sae", "plain"},
                  {"best-lie", "best-rbm"});
  add_stack_options(*train, settings);
  train
      ->add_option("--labels", settings.labels,
                   "Use only this many labels, but pretrain on all images")
      ->check(between(1, INT32_MAX));
  train->add_option("--dropout", settings.dropout, "Share of hidden units dropped")
      ->check(real_below(1));
  train->add_option("--input-dropout", settings.input_dropout, "Share of pixels dropped")
      ->check(real_below(1));
  train
      ->add_option("--margin", settings.margin,
                   "Distance from the boundary that each image is asked to keep")
      ->check(real_below(1e6));
  train->add_option("--weight-decay", settings.weight_decay, "AdamW's, on free weights")
      ->check(real_below(1e6));
  train->footer("Methods:\n"
                "  lie         Lie autoencoders, orthonormal throughout\n"
                "  none        the same stack from a random orthonormal start\n"
                "  rbm-cd      RBMs by contrastive divergence\n"
                "  rbm-reba    RBMs by the squared-error rule\n"
                "  rbm-hybrid  CD in the first layer, REBA above\n"
                "  rbm-pcd     RBMs by centred persistent CD\n"
                "  sae         ordinary sigmoid autoencoders\n"
                "  plain       an ordinary network, not pretrained\n\n"
                "Each has its own defaults, which metrics.json records. It also writes model.pt\n"
                "(TorchScript), stack.pt, filters.png and reconstructions.png.");

  CLI::App* autoencode = add_command(
      app, "autoencode", "Unroll a pretrained stack into a deep autoencoder", arguments.places);
  add_run_options(*autoencode, arguments,
                  {"rbm-cd", "rbm-reba", "rbm-hybrid", "rbm-pcd", "sae", "lie", "none"}, {"best"});
  add_stack_options(*autoencode, settings);
  autoencode->footer("The last of --layers is the code. With 2 units, map.png shows the digits.");

  CLI::App* sample =
      add_command(app, "sample", "Train an RBM, draw digits from it and estimate its likelihood",
                  arguments.places);
  add_run_options(*sample, arguments, {"rbm-cd", "rbm-pcd", "rbm-reba"}, {"best"});
  sample->add_option("--hidden", settings.layers, "Hidden units (default 500)")
      ->expected(1)
      ->check(between(1, 16'384));
  sample->add_option("--epochs", settings.pretrain_epochs, "Of training")
      ->check(between(0, 1'000'000));
  sample->add_option("--lr", settings.pretrain_lr, "First rate")->check(real_below(1e6));
  sample->add_option("--ais-steps", settings.ais_steps, "Of annealed importance sampling")
      ->check(between(1, INT32_MAX));

  add_command(app, "evaluate", "Run a saved or exported model on the test images", arguments.places)
      ->add_option("--model", arguments.model, "model.pt or stack.pt")
      ->type_name("FILE")
      ->required();

  CLI::App* compare =
      add_command(app, "compare", "Put both papers to the test, in report.html and results.csv",
                  arguments.places);
  add_output(*compare, arguments.places);
  compare->add_flag("--quick", arguments.quick, "One seed, 12,000 images and half the widths");
  compare->footer("Run the same command again to go on where it was stopped.");
}

mnist::Settings defaults_for(const CLI::App& command, const Arguments& arguments) {
  const std::string method = command.count("--method") > 0 ? arguments.settings.method : "";
  if (command.get_name() == "train") {
    return mnist::train_defaults(arguments.recipe, method, arguments.settings.labels);
  }
  return command.get_name() == "autoencode" ? mnist::autoencode_defaults(arguments.recipe, method)
                                            : mnist::sample_defaults(arguments.recipe, method);
}

int run_command(int argc, char** argv) {
  CLI::App app("Layer-wise pretraining on MNIST, or on any images in its IDX format.", "mnist");
  Arguments arguments;
  define_commands(app, arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::RequiredError&) {
    TORCH_CHECK(!app.get_subcommands().empty(),
                "name a command first: train, autoencode, sample, evaluate or compare");
    throw;
  }
  const CLI::App& command = *app.get_subcommands().front();
  const std::string& name = command.get_name();
  if (name == "evaluate") {
    mnist::evaluate(arguments.model, arguments.places);
  } else if (name == "compare") {
    mnist::compare(arguments.quick, arguments.places);
  } else {
    // The method and the recipe decide the defaults, and a second parse lays the options over them.
    arguments.settings = defaults_for(command, arguments);
    app.parse(argc, argv);
    const auto action = name == "train"    ? mnist::train
                        : name == "sample" ? mnist::sample
                                           : mnist::autoencode;
    action(arguments.settings, arguments.places);
  }
  return 0;
}

int fail(std::string_view message, int status = 1) {
  std::cerr << "mnist: " << message.substr(0, message.find('\n')) << '\n';
  return status;
}

} // namespace

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0); // So that a pipe gets each line at once.
  try {
    return run_command(argc, argv);
  } catch (const mnist::Interrupted& interruption) {
    return fail(interruption.what(), 130);
  } catch (const c10::Error& error) {
    return fail(error.msg());
  } catch (const std::exception& error) {
    return fail(error.what());
  }
}
