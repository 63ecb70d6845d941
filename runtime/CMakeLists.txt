# The parts that the compiler and the measuring process use too.
add_library(tunesmith_runtime
  arithmetic.cc cgroup.cc hardware.cc last_error.cc memory.cc ordering.cc pool.cc routines.cc
  cuda/driver.cc cuda/gpu.cc cuda/graph.cc cuda/image.cc cuda/stream.cc)
target_link_libraries(tunesmith_runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# The rest exists only inside compiled libraries. This target gives it a compile command for tools.
add_library(tunesmith_runtime_session OBJECT EXCLUDE_FROM_ALL
  api.cc cpu_device.cc executor.cc requirement.cc session.cc
  cuda/gpu_device.cc cuda/late_checks.cc cuda/resident_model.cc)

# What `tune` embeds: one relocatable object for each architecture that has a compiler here. The
# build's own flags stay out, so that a sanitizer never ends up in a user's library.
file(GLOB sources CONFIGURE_DEPENDS *.cc cuda/*.cc)
file(GLOB headers CONFIGURE_DEPENDS *.h cuda/*.h ../support/isa.h)
configure_file(${DLPACK_HEADER} include/dlpack/dlpack.h COPYONLY)
add_library(tunesmith_runtime_objects)
foreach(architecture x86_64 aarch64)
  if(architecture STREQUAL CMAKE_SYSTEM_PROCESSOR)
    set(compiler ${CMAKE_CXX_COMPILER})
  else()
    find_program(CROSS_CXX_${architecture} ${architecture}-linux-gnu-g++)
    set(compiler ${CROSS_CXX_${architecture}})
  endif()
  if(architecture STREQUAL aarch64)
    set(function Aarch64RuntimeObject)
    set(flags -mno-outline-atomics)
  else()
    set(function X86RuntimeObject)
    set(flags "")
  endif()
  set(object "")
  if(compiler)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/runtime-${architecture}.o)
    add_custom_command(
      OUTPUT ${object}
      COMMAND ${compiler} -std=c++20 -O2 -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti
              -fno-threadsafe-statics -fno-stack-protector -U_FORTIFY_SOURCE ${flags}
              ${TUNESMITH_WARNINGS} -I${PROJECT_SOURCE_DIR}
              -isystem ${CMAKE_CURRENT_BINARY_DIR}/include -r -nostdlib ${sources} -o ${object}
      DEPENDS ${sources} ${headers}
      COMMENT "Building the runtime for ${architecture}"
      VERBATIM)
  endif()
  tunesmith_embed(tunesmith_runtime_objects ${function} ${object})
endforeach()
