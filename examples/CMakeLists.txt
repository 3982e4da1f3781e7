# What the tests share with the program.
add_library(mnist_data STATIC
  mnist/data/dataset.cpp mnist/data/finder.cpp mnist/data/idx.cpp mnist/data/shifts.cpp)
set_target_properties(mnist_data PROPERTIES UNITY_BUILD ON)
target_include_directories(mnist_data PUBLIC mnist)
target_link_libraries(mnist_data PRIVATE ZLIB::ZLIB)
liestack_share_headers(mnist_data liestack)

set(command_line cli/arguments.cpp cli/numbers.cpp draw/chart.cpp main.cpp model/recipes.cpp)
set(commands cli/interrupt.cpp cli/progress.cpp commands/autoencode.cpp commands/certify.cpp
  commands/evaluate.cpp commands/sample.cpp commands/train.cpp compare/compare.cpp compare/contender.cpp
  compare/gallery.cpp compare/html.cpp compare/lie_paper.cpp compare/rbm_paper.cpp compare/report.cpp
  compare/results.cpp compare/study.cpp compare/verdicts.cpp draw/pictures.cpp model/pipeline.cpp
  model/robustness.cpp run/cluster.cpp run/description.cpp run/recorded.cpp run/run.cpp
  run/run_folder.cpp)
list(TRANSFORM command_line PREPEND mnist/)
list(TRANSFORM commands PREPEND mnist/)
set_source_files_properties(${command_line} PROPERTIES UNITY_GROUP command_line)
set_source_files_properties(${commands} PROPERTIES UNITY_GROUP commands)
liestack_add_program(mnist ${commands} ${command_line})
set_target_properties(mnist PROPERTIES UNITY_BUILD_MODE GROUP)
target_compile_definitions(mnist PRIVATE LIESTACK_RELEASE="${PROJECT_VERSION}")
target_link_libraries(mnist PRIVATE mnist_data CLI11::CLI11
  nlohmann_json::nlohmann_json PNG::PNG $<TARGET_NAME_IF_EXISTS:liestack_gloo>)

add_custom_target(mnist-run
  COMMAND mnist train --data "${LIESTACK_MNIST_DIR}" --out "${PROJECT_BINARY_DIR}/mnist-out" --overwrite
  USES_TERMINAL VERBATIM)
add_dependencies(mnist-run mnist-data)

foreach(example IN ITEMS copy_task drop_in eigenvectors ica rbm sequences)
  liestack_add_program(${example} ${example}.cpp)
endforeach()
