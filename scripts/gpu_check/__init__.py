"""Three runs that try Tunesmith on a GPU, on a machine where nothing can be installed."""
