add_library(tunesmith_scheduler
  candidate_cache.cc conveyor.cc experience.cc scheduler.cc whole_model.cc workload_tuner.cc)
target_link_libraries(tunesmith_scheduler
  PUBLIC tunesmith_compiler tunesmith_search tunesmith_measure tunesmith_tunedb)
