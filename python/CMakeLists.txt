# The Python package's extension module, with the library linked into it. pip builds it for the
# interpreter that runs pip. The tests build it for theirs, and find the package in this folder's
# counterpart in the build tree.
if(NOT SKBUILD)
  if(CMAKE_CROSSCOMPILING OR GYRE_SANITIZE OR GYRE_FUZZ OR NOT EXISTS "${GYRE_PYTHON}")
    return()
  endif()
  set(Python_EXECUTABLE ${GYRE_PYTHON})
endif()
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND AND SKBUILD)
  message(FATAL_ERROR "The package needs Python's headers, which Debian has in python3-dev")
elseif(NOT Python_FOUND)
  message(STATUS "Leaving out the Python package, which needs Python 3.11 and its headers")
  return()
endif()

file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/gyre/*.h)
if(TARGET gyre-onnx)
  file(GLOB onnx_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/onnx/include/gyre/*.h)
endif()
add_custom_command(OUTPUT _native.c
                   COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/write_module.py _native.c
                           ${onnx_headers}
                   DEPENDS write_module.py interrupt.h ${headers} ${onnx_headers})
# cffi's wrappers only convert arguments: optimising them doubles the build and gains nothing.
set_source_files_properties(_native.c PROPERTIES COMPILE_OPTIONS "-w;-O0"
                            COMPILE_DEFINITIONS PyInit__native=gyre_cffi_module)

Python_add_library(gyre_python MODULE _native.c interrupt.c kept_object.c lone.c same_call.c module.c
                   transfer.c)
target_include_directories(gyre_python PRIVATE .)
target_link_libraries(gyre_python PRIVATE gyre_core)
set_target_properties(gyre_python PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY gyre)
if(TARGET gyre-onnx)
  target_link_libraries(gyre_python PRIVATE gyre_onnx_objects)
endif()
if(TARGET gyre-mpi) # which is loaded by name, under mpirun
  add_dependencies(gyre_python gyre-mpi)
  set_target_properties(gyre_python PROPERTIES BUILD_RPATH ${PROJECT_BINARY_DIR})
endif()
if(SKBUILD)
  include(wheel.cmake)
  return()
endif()

file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} gyre/*.py)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/gyre)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module}
       SYMBOLIC)
endforeach()

add_test(NAME python COMMAND Python::Interpreter -B -m pytest -q -p no:cacheprovider
                             ${PROJECT_SOURCE_DIR}/tests/python)
set_tests_properties(python PROPERTIES TIMEOUT 600
                     ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR})
set_property(TEST python APPEND PROPERTY ENVIRONMENT ${GYRE_MPIRUN})
