add_library(tunesmith_search boosted_trees.cc cost_model.cc search.cc)
target_link_libraries(tunesmith_search
  PUBLIC tunesmith_support tunesmith_compiler
  PRIVATE ${XGBOOST_LIBRARY})
