file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(tunesmith_tunedb ${sources})
target_link_libraries(tunesmith_tunedb PUBLIC tunesmith_support PRIVATE SQLite::SQLite3)
