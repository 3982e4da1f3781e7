# The target `reference`: the public headers as HTML, in reference/index.html of the build folder.

find_package(Doxygen QUIET)
if(NOT DOXYGEN_FOUND)
  message(STATUS "No Doxygen, so there is no target for the API reference")
  return()
endif()

block()
  set(DOXYGEN_HTML_OUTPUT reference)
  set(DOXYGEN_PROJECT_BRIEF "Orthogonal weights and layer-wise pretraining for LibTorch")
  set(DOXYGEN_STRIP_FROM_PATH "${PROJECT_SOURCE_DIR}/include")
  set(DOXYGEN_STRIP_FROM_INC_PATH "${PROJECT_SOURCE_DIR}/include")
  set(DOXYGEN_EXCLUDE_SYMBOLS liestack::detail c10d torch)
  set(DOXYGEN_EXCLUDE_PATTERNS */sequential.h) # It has no public name.
  set(DOXYGEN_EXTRACT_ALL YES)
  set(DOXYGEN_JAVADOC_AUTOBRIEF YES)
  set(DOXYGEN_SORT_MEMBER_DOCS NO)
  set(DOXYGEN_HAVE_DOT NO)
  set(DOXYGEN_QUIET YES)
  set(DOXYGEN_WARN_AS_ERROR FAIL_ON_WARNINGS)
  set(DOXYGEN_MACRO_EXPANSION YES)
  set(DOXYGEN_PREDEFINED "TORCH_ARG(T,name)=T name"
    "TORCH_MODULE(Name)=class Name : public torch::nn::ModuleHolder<Name##Impl> {}")
  set(DOXYGEN_USE_MDFILE_AS_MAINPAGE "${PROJECT_SOURCE_DIR}/include/README.md")
  doxygen_add_docs(reference include/liestack include/README.md)
endblock()
