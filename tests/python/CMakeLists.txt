function(liestack_test_package name)
  liestack_add_pytest(Python.${name} "${CMAKE_CURRENT_SOURCE_DIR}" "${ARGN}"
    "PYTHONPATH=${PROJECT_BINARY_DIR}/python" "LIESTACK_CXX=${CMAKE_CXX_COMPILER}" SCIPY_ARRAY_API=1)
endfunction()

liestack_test_package(defaults defaults)
liestack_test_package(estimators docs estimators independence rbm version2)
liestack_test_package(optimizers certificates convolutions device distributed hugging_face optimizers state tags)
liestack_test_package(packaging packaging)
set_tests_properties(Python.packaging PROPERTIES LABELS package)
