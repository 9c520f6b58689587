# Options as words, for the two commands and for Python.
find_package(CLI11 REQUIRED)

lmc_sources(sources .)
add_library(lmc_command_line STATIC ${sources})
target_compile_definitions(lmc_command_line PRIVATE LMC_VERSION="${PROJECT_VERSION}")
target_link_libraries(lmc_command_line PUBLIC lmc_compiling CLI11::CLI11)
