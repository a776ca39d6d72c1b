# The `gyre` command. It uses the library's public API only.
pkg_check_modules(GYRE_COMMAND_NEEDS REQUIRED IMPORTED_TARGET libutf8proc zlib libcjson
                  uchardet libzip expat)
find_package(Iconv REQUIRED)

# All but the commands themselves, which is what the fuzzers need.
file(GLOB parts CONFIGURE_DEPENDS */*.c)
add_library(gyre_command_parts STATIC ${parts})
target_include_directories(gyre_command_parts PUBLIC .)
target_link_libraries(gyre_command_parts PUBLIC gyre PkgConfig::GYRE_COMMAND_NEEDS Iconv::Iconv m)
if(TARGET gyre-onnx)
  target_link_libraries(gyre_command_parts PUBLIC gyre-onnx)
  target_compile_definitions(gyre_command_parts PUBLIC GYRE_WITH_ONNX)
endif()

file(GLOB commands CONFIGURE_DEPENDS *.c)
add_executable(gyre_command ${commands})
target_link_libraries(gyre_command PRIVATE gyre_command_parts Threads::Threads)
set_target_properties(gyre_command PROPERTIES OUTPUT_NAME gyre)
