if(NOT TARGET Kernscope::kernscope)
  get_filename_component(_kernscope_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(Kernscope::kernscope SHARED IMPORTED)
  set_target_properties(Kernscope::kernscope PROPERTIES
    IMPORTED_LOCATION "${_kernscope_prefix}/lib/libkernscope.so"
    IMPORTED_SONAME libkernscope.so
    INTERFACE_INCLUDE_DIRECTORIES "${_kernscope_prefix}/include")
  unset(_kernscope_prefix)
endif()
