add_library(tunesmith_support
  accuracy.cc dtype.cc error.cc files.cc interrupt.cc key.cc loaded_code.cc parallel.cc schedule.cc subprocess.cc
  target.cc tensor.cc text.cc trial.cc)
target_link_libraries(tunesmith_support PUBLIC fmt::fmt Threads::Threads)
