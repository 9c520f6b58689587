# From the bottom up.
foreach(part reference common compiling training check command_line lmc lmrun)
  add_subdirectory(${part})
endforeach()
if(LMC_BUILD_TESTS)
  add_subdirectory(bench)
endif()
