# tunesmith_add_model(<target> MODEL <file> [DB <file> | SERVER <host:port>] [NAME <prefix>]
#                     [REQUIRE_TUNED] [OPTIONS <flag>...] [DEPENDS <file>...])
#
# Compiles an ONNX model at build time, into a shared library that <target> stands for. Whatever
# links it can include "<target>.h". docs/library.md has the details.

cmake_policy(VERSION 3.20...3.25)

function(tunesmith_add_model target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "REQUIRE_TUNED" "MODEL;DB;SERVER;NAME" "OPTIONS;DEPENDS")
  set(error FATAL_ERROR "tunesmith_add_model(${target}): ")
  foreach(keyword MODEL DB SERVER NAME)
    # An empty value is a variable that was not set, and no wish for an untuned library.
    if(keyword IN_LIST ARGN AND "${arg_${keyword}}" STREQUAL "")
      message(${error} "${keyword} needs a value")
    endif()
  endforeach()
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(${error} "unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  elseif(NOT DEFINED arg_MODEL)
    message(${error} "MODEL is missing")
  elseif(DEFINED arg_DB AND DEFINED arg_SERVER)
    message(${error} "DB and SERVER cannot be used together")
  endif()
  if(NOT DEFINED arg_NAME)
    string(MAKE_C_IDENTIFIER "${target}" arg_NAME)
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.tunesmith")
  set(library "${folder}/lib${target}.so")
  set(header "${folder}/include/${target}.h")
  file(MAKE_DIRECTORY "${folder}/include")

  cmake_path(ABSOLUTE_PATH arg_MODEL NORMALIZE)
  # Where exporters put weights that are not in the model's file.
  foreach(weights "${arg_MODEL}.data" "${arg_MODEL}_data")
    if(EXISTS "${weights}")
      list(APPEND arg_DEPENDS "${weights}")
    endif()
  endforeach()
  if(arg_REQUIRE_TUNED)
    list(APPEND arg_OPTIONS --require-tuned)
  endif()
  if(DEFINED arg_SERVER)
    # No file shows when a server's records change, so every build asks.
    list(APPEND arg_OPTIONS --server "${arg_SERVER}")
    list(APPEND arg_DEPENDS "${folder}/always")
    add_custom_command(OUTPUT "${folder}/always" COMMAND "${CMAKE_COMMAND}" -E true COMMENT "")
    set_source_files_properties("${folder}/always" PROPERTIES SYMBOLIC TRUE)
  else()
    if(NOT DEFINED arg_DB)
      # An empty database keeps out $TUNE_DB, $TUNE_SERVER and any tune.db that lies about.
      set(arg_DB "${folder}/empty.db")
      if(NOT EXISTS "${arg_DB}")
        file(TOUCH "${arg_DB}")
      endif()
    endif()
    cmake_path(ABSOLUTE_PATH arg_DB NORMALIZE)
    list(APPEND arg_OPTIONS --db "${arg_DB}")
    list(APPEND arg_DEPENDS "${arg_DB}")
  endif()

  # A library that comes out the same is left alone, so nothing is built or linked again for it.
  add_custom_command(
    OUTPUT "${folder}/compiled"
    BYPRODUCTS "${library}" "${header}"
    COMMAND Tunesmith::tune compile "${arg_MODEL}" --name "${arg_NAME}" ${arg_OPTIONS}
            -o "${folder}/new/${target}.so"
    COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${folder}/new/${target}.so" "${library}"
    COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${folder}/new/${target}.h" "${header}"
    COMMAND "${CMAKE_COMMAND}" -E rm -r "${folder}/new"
    COMMAND "${CMAKE_COMMAND}" -E touch "${folder}/compiled"
    DEPENDS Tunesmith::tune "${arg_MODEL}" ${arg_DEPENDS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling model ${target}"
    VERBATIM)
  add_custom_target(${target}_compile ALL DEPENDS "${folder}/compiled")

  add_library(${target} SHARED IMPORTED GLOBAL)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION "${library}"
    IMPORTED_NO_SONAME TRUE
    INTERFACE_INCLUDE_DIRECTORIES "${folder}/include")
  add_dependencies(${target} ${target}_compile)
endfunction()
