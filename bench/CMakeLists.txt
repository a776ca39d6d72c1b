add_library(gyre_bench_support STATIC support.c)
target_include_directories(gyre_bench_support PUBLIC .)
target_link_libraries(gyre_bench_support PUBLIC gyre m)

pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
file(GLOB workloads CONFIGURE_DEPENDS workloads/*.c)
add_executable(gyre-bench ${workloads})
target_link_libraries(gyre-bench PRIVATE gyre_bench_support PkgConfig::ZLIB)

foreach(name compile embedding memory rows)
  add_executable(gyre-bench-${name} ${name}.c)
  target_link_libraries(gyre-bench-${name} PRIVATE gyre_bench_support)
endforeach()

add_executable(gyre-bench-chores chores/with_c.c)
target_link_libraries(gyre-bench-chores PRIVATE gyre_bench_support)

add_executable(gyre-bench-programs programs/c/losses.c programs/c/main.c)
target_link_libraries(gyre-bench-programs PRIVATE gyre_bench_support)
if(GYRE_TESTS AND TARGET gyre_python)
  add_test(NAME bench_programs COMMAND ${GYRE_PYTHON} -B -m pytest -q -p no:cacheprovider
                                       ${CMAKE_CURRENT_SOURCE_DIR}/programs)
  set_tests_properties(bench_programs PROPERTIES TIMEOUT 600 ENVIRONMENT
                       "PYTHONPATH=${PROJECT_BINARY_DIR}/python;GYRE_BUILD=${PROJECT_BINARY_DIR}")
endif()

if(NOT CMAKE_CROSSCOMPILING)
  add_executable(gyre-bench-stream stream.c stream_by_hand.c)
  target_link_libraries(gyre-bench-stream PRIVATE gyre_bench_support ${CMAKE_DL_LIBS})
  set_source_files_properties(stream_by_hand.c PROPERTIES
                              COMPILE_OPTIONS "-O3;-march=native;-ffast-math;-ffp-contract=fast")
endif()

find_package(Python3 3.8 QUIET COMPONENTS Interpreter)
if(GYRE_TESTS AND Python3_FOUND)
  foreach(name tiny mlp lstm cell online tagger ode filter)
    add_test(NAME workload_${name}
             COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/test_workload.py ${name}
                     ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:gyre-bench>)
    set_tests_properties(workload_${name} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)
  endforeach()
elseif(GYRE_TESTS)
  message(STATUS "Leaving out the workloads' tests, which need Python 3")
endif()

pkg_check_modules(OPENBLAS QUIET IMPORTED_TARGET openblas)
if(OPENBLAS_FOUND)
  add_executable(gyre-bench-gemm gemm.c)
  target_link_libraries(gyre-bench-gemm PRIVATE gyre_core PkgConfig::OPENBLAS)
endif()
