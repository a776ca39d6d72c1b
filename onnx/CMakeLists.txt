# libgyre-onnx, which is built on the public API. protoc-c writes its structs from ONNX's own schema.
# GYRE_ONNX_PROTO, in CMake or in the environment, can name that file, such as the onnx.proto of
# Python's package onnx. Without this library, Python and the command have no ONNX either.
pkg_check_modules(GYRE_ONNX_NEEDS QUIET IMPORTED_TARGET libprotobuf-c)
find_program(GYRE_PROTOC_C protoc-c DOC "The compiler of protobuf-c")
if(DEFINED ENV{GYRE_ONNX_PROTO})
  set(GYRE_ONNX_PROTO $ENV{GYRE_ONNX_PROTO})
endif()
find_file(GYRE_ONNX_PROTO onnx/onnx.proto DOC "The schema of ONNX, of version 1.12 or later")
if(NOT GYRE_ONNX_NEEDS_FOUND OR NOT GYRE_PROTOC_C OR NOT GYRE_ONNX_PROTO)
  message(STATUS "Leaving out libgyre-onnx, which needs protobuf-c, protoc-c and onnx.proto")
  return()
endif()

get_filename_component(schema_folder ${GYRE_ONNX_PROTO} DIRECTORY)
add_custom_command(OUTPUT onnx.pb-c.c onnx.pb-c.h
                   COMMAND ${GYRE_PROTOC_C} --c_out=. --proto_path=${schema_folder} ${GYRE_ONNX_PROTO}
                   DEPENDS ${GYRE_ONNX_PROTO} VERBATIM)
add_custom_target(gyre_onnx_schema DEPENDS onnx.pb-c.h)

# Only this one keeps the internal symbols in reach. Python and the tests link it with gyre_core.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(gyre_onnx_objects OBJECT ${sources} onnx.pb-c.c)
add_dependencies(gyre_onnx_objects gyre_onnx_schema)
target_include_directories(gyre_onnx_objects PUBLIC include ../include PRIVATE .)
target_include_directories(gyre_onnx_objects SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(gyre_onnx_objects INTERFACE GYRE_WITH_ONNX)
target_compile_options(gyre_onnx_objects PRIVATE $<$<CONFIG:Release>:-O2>)
target_link_libraries(gyre_onnx_objects PUBLIC PkgConfig::GYRE_ONNX_NEEDS m)

add_library(gyre-onnx SHARED $<TARGET_OBJECTS:gyre_onnx_objects>)
target_include_directories(gyre-onnx PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(gyre-onnx PUBLIC gyre PRIVATE PkgConfig::GYRE_ONNX_NEEDS m)
set_target_properties(gyre-onnx PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      EXPORT_NAME onnx INSTALL_RPATH $ORIGIN LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_library(gyre::onnx ALIAS gyre-onnx)
