lmc_add_test(analysis_test FOLDERS . LIBRARIES lmc_reference lmc_compiler)
