# Object libraries, because ops and passes register themselves: an archive would drop them.
# Their lists of objects include the precompiled header, which a linker cannot read.

# The IR and the builder: all that recording a model needs.
lmc_sources(sources ir ops analysis formats builder)
add_library(lmc_builder_objects OBJECT ${sources})
target_link_libraries(lmc_builder_objects PUBLIC lmc_schema)
add_library(lmc_builder INTERFACE)
target_link_libraries(lmc_builder INTERFACE lmc_builder_objects
                      "$<FILTER:$<TARGET_OBJECTS:lmc_builder_objects>,EXCLUDE,[gp]ch$>")

# Fixed device code is written as real source files, and compiled into lmc as text.
file(GLOB_RECURSE device_files CONFIGURE_DEPENDS *.cuh *.inl)
set(embedded ${PROJECT_BINARY_DIR}/generated/device_source.cc)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${device_files}" -DROOT=${CMAKE_CURRENT_SOURCE_DIR}
          -DOUTPUT=${embedded} -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${device_files} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  VERBATIM)

find_package(Threads REQUIRED)
lmc_sources(sources target autodiff passes kernel backends scan plan driver)
add_library(lmc_compiler_objects OBJECT ${sources} ${embedded})
target_link_libraries(lmc_compiler_objects PUBLIC lmc_schema Threads::Threads)
add_library(lmc_compiler INTERFACE)
target_link_libraries(lmc_compiler INTERFACE lmc_builder lmc_compiler_objects
                      "$<FILTER:$<TARGET_OBJECTS:lmc_compiler_objects>,EXCLUDE,[gp]ch$>")

add_subdirectory(onnx)
