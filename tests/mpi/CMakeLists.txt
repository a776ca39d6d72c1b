set(GYRE_MPIRUN "" CACHE INTERNAL "For the environment of other tests that can use MPI")

# MPI itself leaks, and is not built for the sanitizers. The launcher's options are Open MPI's.
if(NOT TARGET gyre-mpi OR GYRE_SANITIZE OR CMAKE_CROSSCOMPILING OR NOT MPIEXEC_EXECUTABLE)
  return()
endif()
execute_process(COMMAND ${MPIEXEC_EXECUTABLE} --version OUTPUT_VARIABLE version ERROR_QUIET)
if(NOT version MATCHES "Open MPI|OpenRTE")
  message(STATUS "Leaving out the tests of MPI, which need Open MPI")
  return()
endif()

set(GYRE_MPIRUN GYRE_MPIRUN=${CMAKE_CURRENT_SOURCE_DIR}/mpirun.sh CACHE INTERNAL "")
add_executable(test_mpi test_mpi.c)
target_link_libraries(test_mpi PRIVATE gyre_support)
add_dependencies(test_mpi gyre-mpi)
target_compile_definitions(test_mpi PRIVATE MPIRUN="${CMAKE_CURRENT_SOURCE_DIR}/mpirun.sh")
set_target_properties(test_mpi PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                                          BUILD_RPATH ${PROJECT_BINARY_DIR})
add_test(NAME test_mpi COMMAND test_mpi)
set_tests_properties(test_mpi PROPERTIES TIMEOUT 600)
