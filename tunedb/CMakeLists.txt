add_library(tunesmith_tunedb key_index.cc ranking.cc schema.cc sqlite.cc sqlite_store.cc)
target_link_libraries(tunesmith_tunedb PUBLIC tunesmith_support PRIVATE SQLite::SQLite3)
