# What the last release offered and wrote, held to the two promises of CONTRIBUTING.md. The stored
# model folders are opened by tests/cli/test_frozen.py.
add_executable(frozen_checkpoint test_checkpoint.c)
target_link_libraries(frozen_checkpoint PRIVATE gyre_support)
set_target_properties(frozen_checkpoint PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME frozen_checkpoint COMMAND frozen_checkpoint WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

if(GYRE_COMMAND) # the headers and the build agree on the version
  add_test(NAME version COMMAND gyre_command --version)
  set_tests_properties(version PROPERTIES PASS_REGULAR_EXPRESSION "^gyre ${PROJECT_VERSION}\n")
endif()

if(CMAKE_CROSSCOMPILING OR GYRE_SANITIZE OR GYRE_FUZZ OR NOT GYRE_COMMAND OR NOT EXISTS ${GYRE_PYTHON})
  return()
endif()

set(environment GYRE_BUILD=${PROJECT_BINARY_DIR} GYRE_COMMAND=$<TARGET_FILE:gyre_command>
                PYTHONPATH=${PROJECT_BINARY_DIR}/python CC=${CMAKE_C_COMPILER})
set(pytest ${GYRE_PYTHON} -B -m pytest -q -p no:cacheprovider)
add_test(NAME frozen_interface COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/interface)
add_test(NAME frozen_programs COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_programs.py)
add_test(NAME frozen_python COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/test_python_files.py)
set_tests_properties(frozen_interface frozen_programs frozen_python PROPERTIES TIMEOUT 600
                     ENVIRONMENT "${environment}")
