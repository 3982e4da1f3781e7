find_package(Python3 COMPONENTS Interpreter)
add_subdirectory(benchmarks)
