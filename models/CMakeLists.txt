file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(lmc_models STATIC ${sources})
target_link_libraries(lmc_models PUBLIC lmc_builder_objects)

# liblmc-builder.so: the builder and these models, for programs outside this tree. Its interface is
# C++, so each minor version has a name of its own.
add_library(lmc_builder_shared SHARED "$<FILTER:$<TARGET_OBJECTS:lmc_models>,EXCLUDE,[gp]ch$>"
                                      "$<FILTER:$<TARGET_OBJECTS:lmc_builder_objects>,EXCLUDE,[gp]ch$>")
target_link_libraries(lmc_builder_shared PRIVATE lmc_schema)
if(NOT LMC_SANITIZE)
  target_link_options(lmc_builder_shared PRIVATE LINKER:--no-undefined)
endif()
target_include_directories(lmc_builder_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(lmc_builder_shared INTERFACE cxx_std_20)
set_target_properties(
  lmc_builder_shared
  PROPERTIES OUTPUT_NAME lmc-builder EXPORT_NAME builder LINKER_LANGUAGE CXX
             SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
             LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

# The rest are examples. find_speech/ needs a model from outside, so docs/real-time.md builds it.
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

add_executable(three_argument_dot three_argument_dot/main.cc)
target_link_libraries(three_argument_dot PRIVATE lmc_builder)

add_executable(matrix_add matrix_add/record.cc)
target_link_libraries(matrix_add PRIVATE lmc_builder)
add_executable(matrix_add_run matrix_add/run.c)
target_link_libraries(matrix_add_run PRIVATE lmc_runtime)

add_executable(ragged_lstm ragged_lstm/main.cc)
target_link_libraries(ragged_lstm PRIVATE lmc_builder)

find_package(Threads REQUIRED)
add_executable(rescore rescore/main.cc)
target_link_libraries(rescore PRIVATE lmc_shared Threads::Threads)
set_target_properties(rescore PROPERTIES CXX_STANDARD 17 BUILD_RPATH_USE_ORIGIN ON)
