lmc_sources(sources .)
add_library(lmc_check STATIC ${sources})
target_link_libraries(lmc_check PUBLIC lmc_compiling)

# These loops pass over every weight of a model.
set_source_files_properties(compiled_module.cc deviation.cc PROPERTIES COMPILE_OPTIONS -O2
                            SKIP_PRECOMPILE_HEADERS ON)
