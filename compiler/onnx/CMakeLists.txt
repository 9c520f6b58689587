find_program(LMC_PROTOC protoc REQUIRED)
find_file(LMC_ONNX_SCHEMA onnx/onnx.proto REQUIRED)
find_path(LMC_PROTOBUF_INCLUDE google/protobuf/message_lite.h REQUIRED)
# The archive, so that lmc runs on a machine that has no protobuf.
find_library(LMC_PROTOBUF_LIBRARY libprotobuf-lite.a REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated/compiler/onnx)
cmake_path(GET LMC_ONNX_SCHEMA PARENT_PATH schema_folder)
add_custom_command(
  OUTPUT ${generated}/onnx.pb.h ${generated}/onnx.pb.cc
  COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
  COMMAND ${LMC_PROTOC} -I ${schema_folder} --cpp_out ${generated} ${LMC_ONNX_SCHEMA}
  DEPENDS ${LMC_ONNX_SCHEMA})
add_custom_command(
  OUTPUT ${generated}/notes.pb.h ${generated}/notes.pb.cc
  COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
  COMMAND ${LMC_PROTOC} -I ${CMAKE_CURRENT_SOURCE_DIR}/import --cpp_out ${generated} notes.proto
  DEPENDS import/notes.proto)

lmc_sources(sources .)
add_library(lmc_onnx STATIC ${sources} ${generated}/onnx.pb.cc ${generated}/notes.pb.cc)
target_include_directories(lmc_onnx SYSTEM PUBLIC ${LMC_PROTOBUF_INCLUDE})
target_link_libraries(lmc_onnx PUBLIC lmc_compiler_objects ${LMC_PROTOBUF_LIBRARY})
