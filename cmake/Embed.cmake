# Adds `std::string_view tunesmith::<function>()` to `target`. It returns the bytes of `file`, or
# nothing when no file is given.
function(tunesmith_embed target function)
  set(file "${ARGV2}")
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${function}.cc)
  set(stamp "")
  if(file)
    set(stamp ${CMAKE_CURRENT_BINARY_DIR}/${function}.inc)
    add_custom_command(
      OUTPUT ${stamp}
      COMMAND ${CMAKE_COMMAND} -DINPUT=${file} -DOUTPUT=${stamp}
              -P ${PROJECT_SOURCE_DIR}/cmake/EscapeBytes.cmake
      DEPENDS ${file} ${PROJECT_SOURCE_DIR}/cmake/EscapeBytes.cmake
      VERBATIM)
    set(bytes "#include \"${function}.inc\"")
  else()
    set(bytes "\"\"")
  endif()
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include <string_view>
namespace tunesmith {
std::string_view @function@() {
  static constexpr char kBytes[] =
@bytes@
      ;
  return {kBytes, sizeof(kBytes) - 1};
}
}  // namespace tunesmith
]])
  target_sources(${target} PRIVATE ${source} ${stamp})
endfunction()
