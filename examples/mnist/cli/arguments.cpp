// It includes no LibTorch header that it can avoid, to compile beside the rest.
#include "cli/arguments.h"

#include "cli/numbers.h"
#include "model/recipes.h"
#include "run/recorded.h"

#include <CLI/CLI.hpp>
#include <c10/util/Exception.h>
#include <fmt/format.h>

#include <regex>

namespace mnist {
namespace {

constexpr int64_t kMostEpochs = 1'000'000;
constexpr int64_t kWidestLayer = 16'384;
constexpr double kRealLimit = 1e6;

/// Whether an option has any effect under these settings.
using Use = bool (*)(const Settings&);

bool always(const Settings& /*settings*/) {
  return true;
}

bool if_pretrained(const Settings& settings) {
  return settings.method.is_pretrained;
}

/// The method and the recipe decide the defaults, so the other options are kept as changes to lay
/// over those.
class Parser {
 public:
  Parser() {
    app_.require_subcommand(1);
    define_train();
    define_autoencode();
    define_sample();
    add_command("evaluate", "Run a saved or exported model on the test images");
    command_->add_option("--model", arguments_.models, "model.pt or stack.pt")
        ->type_name("FILE")
        ->expected(1)
        ->required();
    add_command("certify", "Plot how far the test images can change before classifiers fail");
    add_output();
    command_->add_option("--model", arguments_.models, "The stack.pt of each classifier")
        ->type_name("FILE")
        ->required();
    add_command("compare", "Put both papers to the test, in report.html and results.csv");
    add_output();
    command_->add_flag("--quick", arguments_.quick, "One seed, 12,000 images and half the widths");
    command_->footer("Run the same command again to go on where it was stopped.");
  }

  std::optional<Arguments> parse(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& help) {
      app_.exit(help);
      return std::nullopt;
    } catch (const CLI::RequiredError&) {
      TORCH_CHECK(!app_.get_subcommands().empty(),
                  "name a command first: train, autoencode, sample, evaluate, certify or compare");
      throw;
    }
    arguments_.command = app_.get_subcommands().front()->get_name();
    Settings& settings = arguments_.settings;
    apply_changes();
    choice_.labels = settings.labels;
    choice_.paper = settings.paper;
    settings = arguments_.command == "train"        ? train_defaults(choice_)
               : arguments_.command == "autoencode" ? autoencode_defaults(choice_)
                                                    : sample_defaults(choice_);
    if (const auto recorded = arguments_.places.resume
                                  ? recorded_by_another_release(arguments_.places.out)
                                  : std::nullopt) {
      fmt::print(
          "Another release began this run, so its recorded settings replace the recipe's.\n");
      settings = *recorded;
      settings.generative = arguments_.command == "sample";
      settings.method = choice_.method.value_or(settings.method);
    }
    apply_changes();
    if (std::ranges::count(changes_, "--epochs", &Change::option) > 0) {
      settings.least_steps = 0;
    }
    for (const Change& change : changes_) {
      TORCH_CHECK(change.is_used(settings), change.option, " has no effect with --method ",
                  settings.method.name, change.remark, ": leave it out");
    }
    return arguments_;
  }

 private:
  struct Change {
    std::string option;
    std::function<void(Settings&)> apply;
    Use is_used;
    std::string remark;
  };

  void apply_changes() {
    for (const Change& change : changes_) {
      change.apply(arguments_.settings);
    }
  }

  template <typename Field, typename Parse>
  CLI::Option* add_setting(const std::string& name, Field Settings::* field,
                           const std::string& help, Parse parse, Use is_used = always,
                           const std::string& remark = "") {
    const auto record = [=, this](const std::string& text) {
      changes_.push_back({name,
                          [field, value = parse(name, text)](Settings& s) { s.*field = value; },
                          is_used, remark});
    };
    return command_->add_option_function<std::string>(name, record, help)->type_name("NUMBER");
  }

  static auto between(int64_t least, int64_t most) {
    return [=](const std::string& name, const std::string& text) {
      return parse_integer(name, text, least, most);
    };
  }

  static auto below(double limit) {
    return [=](const std::string& name, const std::string& text) {
      return parse_real(name, text, limit);
    };
  }

  void add_switch(const std::string& name, bool Settings::* field, const std::string& help,
                  Use is_used = always) {
    const auto record = [=, this] {
      changes_.push_back({name, [field](Settings& s) { s.*field = true; }, is_used, ""});
    };
    command_->add_flag_callback(name, record, help);
  }

  void add_command(const std::string& name, const std::string& purpose) {
    Places& places = arguments_.places;
    command_ = app_.add_subcommand(name, purpose);
    command_->add_option("--data", places.data, "Folder of the IDX files, or one above it")
        ->type_name("DIR")
        ->required();
    command_->add_option("--set", places.set, "Which data set, if --data holds several");
    command_->add_option("--device", places.device, "cpu (default), cuda, cuda:1, ...");
  }

  CLI::Option* add_output() {
    command_->add_option("--out", arguments_.places.out, "Folder for the results")
        ->type_name("DIR")
        ->required()
        ->check([](const std::string& text) { return text.empty() ? "is empty" : ""; });
    return command_->add_flag("--overwrite", arguments_.places.overwrite,
                              "Replace the run that is in --out");
  }

  void add_run_options(const std::vector<Method>& methods,
                       const std::vector<std::string>& recipes) {
    CLI::Option* overwrite = add_output();
    command_
        ->add_flag("--resume", arguments_.places.resume,
                   "Go on with the run in --out, if there is one")
        ->excludes(overwrite);
    std::vector<std::string> names;
    std::string help = "The first is the default";
    for (const Method& method : methods) {
      names.emplace_back(method.name);
      help += fmt::format("\n{}: {}", method.name, method.summary);
    }
    const auto choose = [this](const std::string& name) { choice_.method = method_named(name); };
    command_->add_option_function<std::string>("--method", choose, help)
        ->check(CLI::IsMember(names));
    command_
        ->add_option("--recipe", choice_.recipe,
                     "A long run's settings, which other options override")
        ->check(CLI::IsMember(recipes));
    add_setting("--k", &Settings::k, "Gibbs steps per update of an RBM", between(1, 10'000),
                [](const Settings& s) { return s.method.layers == LayerKind::RBM; });
    add_setting("--seed", &Settings::seed, "Equal seeds give equal results (default 0)",
                between(0, INT64_MAX));
    add_switch("--validate", &Settings::validate,
               "Score on the last sixth of the training images, held out, not on the test set");
  }

  void add_stack_options(Use has_activation, const std::string& remark = "") {
    const auto widths = [this](const std::vector<std::string>& words) {
      const auto layers = parse_integers(
          "--layers", std::regex_replace(CLI::detail::join(words, ", "), std::regex(",, "), ", "),
          1, kWidestLayer);
      changes_.push_back({"--layers", [=](Settings& s) { s.layers = layers; }, always, ""});
    };
    command_
        ->add_option_function<std::vector<std::string>>("--layers", widths,
                                                        "Hidden widths, such as 256,128")
        ->type_name("NUMBERS");
    const auto word = [](const std::string&, const std::string& text) { return text; };
    add_setting("--activation", &Settings::activation, "Of lie, none and plain", word,
                has_activation, remark)
        ->type_name("TEXT")
        ->check(CLI::IsMember({"sigmoid", "tanh", "relu", "maxmin"}));
    add_setting("--retraction", &Settings::retraction,
                "How steps keep weights orthonormal: geodesic (default), or the faster polar", word,
                [](const Settings& s) { return s.is_orthonormal(); })
        ->type_name("TEXT")
        ->check(CLI::IsMember({"geodesic", "polar"}));
    add_setting("--optimizer", &Settings::optimizer, "Of fine-tuning: adam or muon", word,
                [](const Settings& s) { return s.is_orthonormal(); })
        ->type_name("TEXT")
        ->check(CLI::IsMember({"adam", "muon"}));
    add_switch("--paper", &Settings::paper,
               "The Lie paper's form: sigmoid, no centring or gain, plain geodesic descent",
               [](const Settings& s) { return s.is_orthonormal(); });
    add_setting("--pretrain-epochs", &Settings::pretrain_epochs, "Per layer",
                between(0, kMostEpochs), if_pretrained);
    add_setting("--pretrain-lr", &Settings::pretrain_lr, "First rate of pretraining",
                below(kRealLimit), if_pretrained);
    add_setting("--epochs", &Settings::epochs, "Of fine-tuning; 0 skips it",
                between(0, kMostEpochs));
    add_setting("--batch", &Settings::batch, "Rows per step of fine-tuning", between(1, INT32_MAX));
    add_setting("--lr", &Settings::lr, "First rate of fine-tuning; it falls linearly to 0",
                below(kRealLimit));
  }

  void define_train() {
    add_command("train", "Pretrain, fine-tune and export a classifier");
    add_run_options({kMethods.begin(), kMethods.end()},
                    {"certified", "most-certified", "best-lie", "best-rbm"});
    add_stack_options([](const Settings& s) { return s.has_any_activation(); });
    add_setting("--labels", &Settings::labels,
                "Use only this many labels, but pretrain on all images", between(1, INT32_MAX));
    add_setting("--dropout", &Settings::dropout, "Share of hidden units dropped", below(1));
    add_setting("--input-dropout", &Settings::input_dropout, "Share of pixels dropped", below(1));
    add_setting("--shifted-share", &Settings::shifted_share,
                "Share of images that each step moves by one pixel", below(1));
    add_setting("--margin", &Settings::margin,
                "Distance from the boundary that each image is asked to keep", below(kRealLimit));
    add_setting("--radius", &Settings::radius,
                "Train for a certified radius of this size, with no gains", below(kRealLimit),
                [](const Settings& s) { return s.is_orthonormal(); });
    add_setting("--radius-softness", &Settings::radius_softness,
                "Share of the radius over which its loss flattens", below(kRealLimit),
                [](const Settings& s) { return s.is_orthonormal(); });
    add_setting(
        "--weight-decay", &Settings::weight_decay, "AdamW's, on free weights", below(kRealLimit),
        [](const Settings& s) { return !s.is_orthonormal() || s.paper; },
        ", whose weights are all orthonormal");
    command_->footer(
        "Each method has its own defaults, which metrics.json records. It also writes\n"
        "model.pt (TorchScript), stack.pt, filters.png and reconstructions.png.");
  }

  void define_autoencode() {
    add_command("autoencode", "Unroll a pretrained stack into a deep autoencoder");
    add_run_options({kRbmCd, kRbmReba, kRbmHybrid, kRbmPcd, kSae, kLie, kNone}, {"best"});
    add_stack_options(
        [](const Settings& s) { return s.has_any_activation() && s.layers.size() > 1; },
        " and these --layers");
    command_->footer("The last of --layers is the code. With 2 units, map.png shows the digits.");
  }

  void define_sample() {
    add_command("sample", "Train an RBM, draw digits from it and estimate its likelihood");
    add_run_options({kRbmCd, kRbmPcd, kRbmTempered, kRbmReba}, {"best"});
    add_setting("--hidden", &Settings::layers, "Hidden units (default 500)",
                [](const std::string& name, const std::string& text) {
                  return std::vector{parse_integer(name, text, 1, kWidestLayer)};
                });
    add_setting("--epochs", &Settings::pretrain_epochs, "Of training", between(0, kMostEpochs));
    add_setting("--lr", &Settings::pretrain_lr, "First rate", below(kRealLimit));
    add_setting("--ais-steps", &Settings::ais_steps, "Of annealed importance sampling",
                between(1, INT32_MAX));
  }

  CLI::App app_{"Layer-wise pretraining on MNIST, or on any images in its IDX format.", "mnist"};

  /// The one being defined.
  CLI::App* command_ = nullptr;
  Arguments arguments_;
  Choice choice_;
  std::vector<Change> changes_;
};

} // namespace

std::optional<Arguments> parse_arguments(int argc, char** argv) {
  return Parser().parse(argc, argv);
}

} // namespace mnist
