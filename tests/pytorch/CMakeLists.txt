if(NOT TARGET lmc_python)
  return()
endif()
find_package(Python REQUIRED COMPONENTS Interpreter)

set(path ${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/tests/e2e:${PROJECT_SOURCE_DIR}/tools/bench)
file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
  cmake_path(GET file STEM module)
  add_test(NAME pytorch.${module}
           COMMAND Python::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/run.py ${module})
  set_tests_properties(
    pytorch.${module} PROPERTIES SKIP_RETURN_CODE 77
    ENVIRONMENT "LMC_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONPATH=${path}")
endforeach()
# One of its tests takes all of a GPU's free memory.
set_tests_properties(pytorch.test_recurrent PROPERTIES RUN_SERIAL TRUE)
