find_package(Threads REQUIRED)
find_package(nlohmann_json REQUIRED)

lmc_sources(sources core cpu ranks)
add_library(lmc_runtime STATIC ${sources})
target_include_directories(lmc_runtime PUBLIC include)
target_link_libraries(
  lmc_runtime
  PUBLIC lmc_schema
  PRIVATE nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})

# These files are the arithmetic, so they are optimised in every kind of build.
function(optimize file)
  set_source_files_properties(${file} PROPERTIES COMPILE_OPTIONS "-O2;${ARGN}"
                              SKIP_PRECOMPILE_HEADERS ON)
endfunction()
optimize(core/dtype.cc)
optimize(core/int8_weights.cc -O3)
optimize(cpu/block_copy.cc)
optimize(cpu/deep_product.cc -O3)
optimize(cpu/float_product.cc)
optimize(cpu/thread_pool.cc)
optimize(cpu/int8_product.cc -O3 -ffp-contract=off)
optimize(cpu/kernels/sse2.cc)
optimize(cpu/kernels/avx2.cc -march=x86-64-v3)
optimize(cpu/kernels/avx2_vnni.cc -march=x86-64-v3 -mavxvnni)
optimize(cpu/kernels/avx512.cc -march=x86-64-v4)
optimize(cpu/kernels/avx512_vnni.cc -march=x86-64-v4 -mavx512vnni)

# Only NVIDIA's headers are needed here: its libraries load on first use.
if(LMC_CUDA)
  find_path(LMC_CUDA_INCLUDE cublasLt.h HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
            PATHS /usr/local/cuda PATH_SUFFIXES include)
  find_path(LMC_CUDNN_INCLUDE cudnn.h HINTS ${LMC_CUDA_INCLUDE})
  find_path(LMC_NVTX_INCLUDE nvtx3/nvToolsExt.h HINTS ${LMC_CUDA_INCLUDE})
endif()
if(LMC_CUDA AND LMC_NVTX_INCLUDE)
  set_source_files_properties(core/trace_range.cc PROPERTIES COMPILE_DEFINITIONS LMC_HAVE_NVTX)
  target_include_directories(lmc_runtime SYSTEM PRIVATE ${LMC_NVTX_INCLUDE})
endif()
set(cuda_version 0)
if(LMC_CUDA AND EXISTS ${LMC_CUDA_INCLUDE}/cuda.h AND EXISTS ${LMC_CUDA_INCLUDE}/curand.h)
  file(STRINGS ${LMC_CUDA_INCLUDE}/cuda.h definition REGEX "^#define CUDA_VERSION ")
  string(REGEX MATCH "[0-9]+" cuda_version "${definition}")
endif()

if(cuda_version MATCHES "^13...$")
  lmc_sources(sources cuda)
  if(LMC_CUDNN_INCLUDE)
    target_compile_definitions(lmc_runtime PRIVATE LMC_HAVE_CUDNN)
    target_include_directories(lmc_runtime SYSTEM PRIVATE ${LMC_CUDNN_INCLUDE})
    message(STATUS "Runtime: CPU, CUDA and cuDNN")
  else()
    list(FILTER sources EXCLUDE REGEX "/cudnn[^/]*$")
    message(STATUS "Runtime: CPU and CUDA; cuDNN's headers were not found")
  endif()
  target_sources(lmc_runtime PRIVATE ${sources})
  target_compile_definitions(lmc_runtime PRIVATE LMC_HAVE_CUDA)
  target_include_directories(lmc_runtime SYSTEM PRIVATE ${LMC_CUDA_INCLUDE})
else()
  message(STATUS "Runtime: CPU only; CUDA is off, or no CUDA 13 toolkit was found")
endif()

find_path(LMC_DLPACK_INCLUDE dlpack/dlpack.h REQUIRED)
include_directories(SYSTEM ${LMC_DLPACK_INCLUDE})
set_source_files_properties(core/c_api.cc PROPERTIES COMPILE_DEFINITIONS
                                                     LMC_VERSION="${PROJECT_VERSION}")

# liblmc.so: the same runtime for other languages, which exports the C API alone.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
file(GLOB sources CONFIGURE_DEPENDS core/c_api*.cc)
add_library(lmc_shared SHARED ${sources})
target_link_libraries(lmc_shared PRIVATE lmc_runtime)
target_include_directories(lmc_shared INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_options(lmc_shared PRIVATE LINKER:--version-script=${exports})
if(NOT LMC_SANITIZE) # The sanitizers' own code is in the program.
  target_link_options(lmc_shared PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(
  lmc_shared PROPERTIES OUTPUT_NAME lmc SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports}
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                        EXPORT_NAME runtime)

add_subdirectory(text)
target_link_libraries(lmc_runtime PRIVATE lmc_text)
