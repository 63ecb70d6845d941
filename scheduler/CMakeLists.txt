file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(tunesmith_scheduler ${sources})
target_link_libraries(tunesmith_scheduler
  PUBLIC tunesmith_compiler tunesmith_search tunesmith_measure tunesmith_tunedb)
