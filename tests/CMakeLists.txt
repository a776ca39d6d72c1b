pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# The tests take longer to compile than to run.
add_compile_options(-O1)

add_library(gyre_testing INTERFACE)
target_include_directories(gyre_testing INTERFACE .)
target_link_libraries(gyre_testing INTERFACE gyre_core PkgConfig::CMOCKA)

# The basics are what also builds with support/without_cmocka.
set(basics support/allocator.c support/exported.c support/folder.c support/runner.c support/tensors.c
           support/testing.c)
add_library(gyre_basics STATIC ${basics})
target_link_libraries(gyre_basics PUBLIC gyre_testing)
target_compile_definitions(gyre_basics PRIVATE GYRE_INCLUDE="${PROJECT_SOURCE_DIR}/include")

file(GLOB support CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} support/*.c)
list(REMOVE_ITEM support ${basics})
add_library(gyre_support STATIC ${support})
target_link_libraries(gyre_support PUBLIC gyre_basics)

if(GYRE_EMULATE_AVX512 AND GYRE_X86_64)
  gyre_add_kernels(emulated_objects emulated ${CMAKE_CURRENT_SOURCE_DIR}/backend/cpu/emulated/avx512.h
                   -O1 -mavx2 -mfma -Wno-psabi)
  target_sources(gyre_support PRIVATE ${emulated_objects})
  target_compile_definitions(gyre_support PRIVATE GYRE_EMULATE_AVX512)
endif()

# Each test_*.c is one program, in the folder that mirrors the part of src/ that it tests. Its name
# must be unique. The folders left out here build their own.
file(GLOB_RECURSE tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.c)
list(FILTER tests EXCLUDE REGEX "^(frozen|mpi|onnx|onnx_export)/")
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE gyre_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  if(NOT name MATCHES kernels)
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS -O0)
  endif()
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endforeach()

# These examples check their own results.
if(GYRE_PROGRAMS)
  foreach(name kalman live-weights ode reaction seq2seq stream)
    add_test(NAME example_${name} COMMAND ${name})
  endforeach()
endif()

add_subdirectory(backend/cpu/emitter)
add_subdirectory(backend/cuda)
add_subdirectory(mpi)
add_subdirectory(onnx)
add_subdirectory(interop)
add_subdirectory(docs)
add_subdirectory(frozen)
if(GYRE_COMMAND)
  add_subdirectory(cli)
endif()
add_subdirectory(misuse)
add_subdirectory(random)
add_subdirectory(loops)
add_subdirectory(onnx_export)
if(GYRE_FUZZ)
  add_subdirectory(fuzz)
else() # never built, but tells the linter how to read them
  file(GLOB harnesses CONFIGURE_DEPENDS fuzz/*.c)
  add_library(gyre_harnesses OBJECT EXCLUDE_FROM_ALL ${harnesses})
  target_link_libraries(gyre_harnesses PRIVATE gyre_testing)
endif()
