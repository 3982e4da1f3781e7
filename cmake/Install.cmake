include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/liestack")

install(TARGETS liestack EXPORT liestackTargets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/liestack TYPE INCLUDE)
install(EXPORT liestackTargets NAMESPACE liestack:: DESTINATION "${package_dir}")

set_target_properties(mnist PROPERTIES
  INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/../${CMAKE_INSTALL_LIBDIR};${LIESTACK_TORCH_PREFIX}/lib")
set_target_properties(liestack PROPERTIES INSTALL_RPATH "${LIESTACK_TORCH_PREFIX}/lib")
install(TARGETS mnist)

configure_file(cmake/liestackConfig.cmake.in package/liestackConfig.cmake @ONLY)
write_basic_package_version_file(package/liestackConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/TorchTarget.cmake "${PROJECT_BINARY_DIR}/package/liestackConfig.cmake"
              "${PROJECT_BINARY_DIR}/package/liestackConfigVersion.cmake"
        DESTINATION "${package_dir}")
