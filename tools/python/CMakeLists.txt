# The Python package. pip builds it through ../../pyproject.toml. In any other build tree it lies in
# python/, ready for PYTHONPATH.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_DIR
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/lmc)
lmc_sources(sources bindings)
nanobind_add_module(lmc_python NB_SUPPRESS_WARNINGS NB_DOMAIN lmc ${sources})
target_link_libraries(lmc_python PRIVATE lmc_command_line lmc_training)
target_link_options(lmc_python PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(lmc_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(lmc_python lmc lmrun)

file(MAKE_DIRECTORY ${package})
file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/lmc lmc/*)
foreach(part ${parts})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/lmc/${part} ${package}/${part} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)

# The stubs are kept in the tree, so that a type checker needs no build. This writes them anew.
add_custom_target(
  lmc_python_stubs
  COMMAND Python::Interpreter -B -m nanobind.stubgen -q -P -i ${PROJECT_BINARY_DIR}/python
          -m lmc._core -o ${CMAKE_CURRENT_SOURCE_DIR}/lmc/_core.pyi
  DEPENDS lmc_python)

if(SKBUILD)
  # NVIDIA's wheels put their libraries beside this package, and dlopen follows a caller's run path.
  function(install_in_wheel target folder)
    file(RELATIVE_PATH packages /${folder} /)
    set(paths cu13 cuda_nvrtc cublas curand cudnn nccl)
    list(TRANSFORM paths REPLACE ".+" "$ORIGIN/${packages}nvidia/\\0/lib")
    set_target_properties(${target} PROPERTIES INSTALL_RPATH "${paths}")
    # Only the old kind of path also serves NVRTC, when it loads its built-in functions.
    target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
    install(TARGETS ${target} DESTINATION ${folder})
  endfunction()
  install_in_wheel(lmc_python lmc)
  install_in_wheel(lmc lmc/bin)
  install_in_wheel(lmrun lmc/bin)
  include(${PROJECT_SOURCE_DIR}/cmake/Notices.cmake)
  lmc_install_notices(${SKBUILD_METADATA_DIR}/licenses)
  file(GLOB nanobind_licence ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${nanobind_licence} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/third-party
          RENAME nanobind)
endif()
