cmake_minimum_required(VERSION 3.16)
project(gyre VERSION 0.1.0 LANGUAGES C)

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(top_level ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
else()
  set(top_level OFF)
endif()

option(GYRE_TESTS "Build the tests" ${top_level})
option(GYRE_PROGRAMS "Build the examples and benchmarks" ${top_level})
option(GYRE_COMMAND "Build the gyre command" ${GYRE_PROGRAMS})
option(GYRE_MPI "Build libgyre-mpi, if MPI is found" ON)
option(GYRE_FUZZ "Build the libFuzzer harnesses, with clang" OFF)
option(GYRE_EMULATE_AVX512 "Test the AVX-512 kernels through SIMDe if the CPU lacks it" OFF)
option(GYRE_WERROR "Treat warnings as errors" OFF)
set(GYRE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_compile_definitions(_POSIX_C_SOURCE=200809L)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wvla -Wstrict-prototypes
                    -Wmissing-prototypes -Wformat=2 -Wno-missing-field-initializers
                    -fno-math-errno -ffp-contract=off)
if(GYRE_WERROR)
  add_compile_options(-Werror)
endif()
if(GYRE_SANITIZE)
  add_compile_definitions(GYRE_SANITIZE)
  add_compile_options(-fsanitize=${GYRE_SANITIZE} -fno-sanitize-recover=all -g)
  add_link_options(-fsanitize=${GYRE_SANITIZE})
endif()
if(GYRE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  add_link_options(-fsanitize=fuzzer-no-link)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET sleef zlib)

# What code needs in order to use the library's insides.
add_library(gyre_internal INTERFACE)
target_include_directories(gyre_internal INTERFACE include src)
target_link_libraries(gyre_internal INTERFACE PkgConfig::LIBRARIES Threads::Threads m ${CMAKE_DL_LIBS})

include(cmake/kernels.cmake)
include(cmake/runtime.cmake)
file(GLOB sources CONFIGURE_DEPENDS src/*/*.c src/cpu/kernels/*.c)
add_library(gyre_objects OBJECT ${sources} ${runtime_source})
target_link_libraries(gyre_objects PRIVATE gyre_internal)

# Where a hypervisor has turned off the prediction of indirect jumps, the VM's switch costs 8 ns
# through a table. Conditional branches are predicted everywhere.
set_source_files_properties(src/cpu/vm.c PROPERTIES COMPILE_OPTIONS -fno-jump-tables)

# gyre_core keeps the internal symbols in reach of the tests; gyre exports the public ones only.
add_library(gyre_core STATIC $<TARGET_OBJECTS:gyre_objects> ${kernel_objects})
target_link_libraries(gyre_core PUBLIC gyre_internal)

add_library(gyre SHARED $<TARGET_OBJECTS:gyre_objects> ${kernel_objects})
target_link_libraries(gyre PRIVATE gyre_internal)
target_include_directories(gyre PUBLIC include)
set_target_properties(gyre PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
# It looks for libgyre-mpi beside itself.
set_target_properties(gyre PROPERTIES BUILD_RPATH $ORIGIN INSTALL_RPATH $ORIGIN)

if(GYRE_MPI)
  add_subdirectory(mpi)
endif()

if(GYRE_COMMAND)
  add_subdirectory(cli)
endif()

if(GYRE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(GYRE_TESTS OR SKBUILD)
  add_subdirectory(python)
endif()

if(GYRE_PROGRAMS)
  file(GLOB examples CONFIGURE_DEPENDS examples/*.c)
  foreach(source ${examples})
    get_filename_component(name ${source} NAME_WE)
    string(REPLACE _ - name ${name})
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE gyre m z)
  endforeach()
  add_subdirectory(examples/export)
  if(EXISTS ${PROJECT_SOURCE_DIR}/bench/CMakeLists.txt)
    add_subdirectory(bench)
  endif()
endif()
