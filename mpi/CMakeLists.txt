# libgyre loads this library by name when it needs it, so neither links the other.
find_package(MPI QUIET COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(STATUS "Leaving out libgyre-mpi, which needs MPI")
  return()
endif()

add_library(gyre-mpi SHARED collectives.c)
target_include_directories(gyre-mpi PRIVATE ../include)
target_link_libraries(gyre-mpi PRIVATE MPI::MPI_C)
set_target_properties(gyre-mpi PROPERTIES SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
