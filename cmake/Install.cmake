# What `cmake --install` copies, and the wheel and the two Debian packages that are made of it.

include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DOCDIR share/doc/tunesmith)
include(GNUInstallDirs)
set(completions ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
set(package_folder ${CMAKE_INSTALL_DATADIR}/cmake/Tunesmith)

# `tune` finds `tune-worker` in its own folder.
install(TARGETS tune-worker COMPONENT worker)
install(FILES client/completion.bash DESTINATION ${completions} RENAME tune-worker COMPONENT worker)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)
install(TARGETS tune)
# What other programs load. Each finds `tune` as ../bin/tune.
install(TARGETS tunesmith-cache LIBRARY DESTINATION lib)
add_custom_target(product DEPENDS tune tune-worker tunesmith-cache)
if(TARGET tunesmith-provider)
  install(TARGETS tunesmith-provider LIBRARY DESTINATION lib)
  install(FILES ${ONNXRUNTIME_HEADERS}/../LICENSE TYPE DOC RENAME LICENSE.onnxruntime OPTIONAL)
  add_dependencies(product tunesmith-provider)
endif()
install(FILES client/completion.bash DESTINATION ${completions} RENAME tune)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md TYPE DOC)
install(DIRECTORY docs examples deploy TYPE DOC PATTERN __pycache__ EXCLUDE PATTERN *.db EXCLUDE)
install(DIRECTORY proto/tunesmith DESTINATION ${CMAKE_INSTALL_DOCDIR}/proto)

configure_package_config_file(cmake/TunesmithConfig.cmake.in TunesmithConfig.cmake
  INSTALL_DESTINATION ${package_folder} PATH_VARS CMAKE_INSTALL_BINDIR
  NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(TunesmithConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES cmake/TunesmithAddModel.cmake ${PROJECT_BINARY_DIR}/TunesmithConfig.cmake
              ${PROJECT_BINARY_DIR}/TunesmithConfigVersion.cmake DESTINATION ${package_folder})

# For the wheel and scripts/bundle. LLD takes its flavour from the "ld" in its name.
file(REAL_PATH ${LLD_PROGRAM} linker)
install(PROGRAMS ${linker} TYPE BIN RENAME tune-ld COMPONENT linker EXCLUDE_FROM_ALL)
if(SKBUILD)
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND [[${Python_EXECUTABLE}]]
                [[${PROJECT_SOURCE_DIR}/scripts/wheel/gather.py]] \"\${CMAKE_INSTALL_PREFIX}\")"
          COMPONENT libraries)
endif()

set(CPACK_PACKAGE_CONTACT "The Tunesmith project" CACHE STRING "The Debian packages' maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Auto-tuning compiler for ONNX models")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_COMPONENTS_ALL main worker)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

set(CPACK_DEBIAN_MAIN_PACKAGE_NAME tunesmith)
set(CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS
    "tunesmith-worker (= ${PROJECT_VERSION}), lld-${LLVM_VERSION_MAJOR}")
set(CPACK_DEBIAN_MAIN_DESCRIPTION
    "The tune program searches for the fastest schedules of a model's workloads,
keeps them in a database, and compiles the model into a native library.")

set(CPACK_DEBIAN_WORKER_PACKAGE_NAME tunesmith-worker)
set(CPACK_DEBIAN_WORKER_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_WORKER_DESCRIPTION
    "The tune-worker program checks and times candidate kernels. It is all that a
machine needs to measure for a Tunesmith server.")
include(CPack)
