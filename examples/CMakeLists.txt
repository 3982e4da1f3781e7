# What the tests share with the program.
add_library(mnist_data STATIC mnist/dataset.cpp mnist/finder.cpp mnist/idx.cpp mnist/shifts.cpp)
set_target_properties(mnist_data PROPERTIES UNITY_BUILD ON)
target_include_directories(mnist_data PUBLIC mnist)
target_link_libraries(mnist_data PRIVATE ZLIB::ZLIB)
liestack_share_headers(mnist_data liestack)

set(command_line mnist/arguments.cpp mnist/chart.cpp mnist/main.cpp mnist/numbers.cpp mnist/recipes.cpp)
set(commands
  mnist/compare/compare.cpp mnist/compare/contender.cpp mnist/compare/gallery.cpp
  mnist/compare/html.cpp mnist/compare/lie_paper.cpp mnist/compare/rbm_paper.cpp
  mnist/compare/report.cpp mnist/compare/results.cpp mnist/compare/study.cpp
  mnist/compare/verdicts.cpp
  mnist/autoencode.cpp mnist/certify.cpp mnist/cluster.cpp mnist/description.cpp mnist/evaluate.cpp
  mnist/interrupt.cpp mnist/pictures.cpp mnist/pipeline.cpp mnist/progress.cpp mnist/robustness.cpp
  mnist/run.cpp mnist/run_folder.cpp mnist/sample.cpp mnist/train.cpp)
set_source_files_properties(${command_line} PROPERTIES UNITY_GROUP command_line)
set_source_files_properties(${commands} PROPERTIES UNITY_GROUP commands)
liestack_add_program(mnist ${commands} ${command_line})
set_target_properties(mnist PROPERTIES UNITY_BUILD_MODE GROUP)
target_link_libraries(mnist PRIVATE mnist_data CLI11::CLI11 indicators::indicators
  nlohmann_json::nlohmann_json PNG::PNG $<TARGET_NAME_IF_EXISTS:liestack_gloo>)

add_custom_target(mnist-run
  COMMAND mnist train --data "${LIESTACK_MNIST_DIR}" --out "${PROJECT_BINARY_DIR}/mnist-out" --overwrite
  USES_TERMINAL VERBATIM)
add_dependencies(mnist-run mnist-data)

foreach(example IN ITEMS copy_task drop_in eigenvectors ica rbm sequences)
  liestack_add_program(${example} ${example}.cpp)
endforeach()
