# liestack::torch: LibTorch as the using project found it. Shared by the build and the package.
if(NOT TARGET liestack::torch)
  add_library(liestack::torch INTERFACE IMPORTED GLOBAL)
  target_link_libraries(liestack::torch INTERFACE torch)
  # conda-forge's LibTorch needs its neighbours, which only conda's own compiler finds unaided.
  target_link_directories(liestack::torch INTERFACE "${TORCH_INSTALL_PREFIX}/lib")
endif()
