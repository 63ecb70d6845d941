file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(tunesmith_support ${sources})
target_link_libraries(tunesmith_support PUBLIC fmt::fmt Threads::Threads)
