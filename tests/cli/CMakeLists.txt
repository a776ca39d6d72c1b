# A libFuzzer program for each fuzz_*.c. Without GYRE_FUZZ, they are only compiled.
file(GLOB harnesses CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${harnesses})
  get_filename_component(name ${source} NAME_WE)
  if(GYRE_FUZZ)
    add_executable(${name} ${source})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT ${source})
  endif()
  target_link_libraries(${name} PRIVATE gyre_command_parts)
endforeach()

# The gyre command, run as its users run it. Each test_*.py runs under pytest, with the Python that
# tests/interop uses, and finds the program in GYRE_COMMAND.
if(CMAKE_CROSSCOMPILING OR NOT EXISTS ${GYRE_PYTHON})
  return()
endif()

file(GLOB tests CONFIGURE_DEPENDS test_*.py)
if(NOT TARGET gyre-onnx)
  list(FILTER tests EXCLUDE REGEX /test_onnx.py$)
endif()
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  string(REPLACE test_ command_ name ${name})
  add_test(NAME ${name} COMMAND ${GYRE_PYTHON} -B -m pytest -q -p no:cacheprovider ${source})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600
                       ENVIRONMENT GYRE_COMMAND=$<TARGET_FILE:gyre_command>)
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT ${GYRE_MPIRUN})
endforeach()
