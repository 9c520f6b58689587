lmc_add_test(training_library_test FOLDERS . LIBRARIES lmc_training)
