# Generated loop programs, which are written in Python. scripts/loops checks more of them.
if(CMAKE_CROSSCOMPILING OR GYRE_SANITIZE OR GYRE_FUZZ OR NOT EXISTS ${GYRE_PYTHON})
  return()
endif()

add_test(NAME loop_programs COMMAND ${GYRE_PYTHON} -B -m pytest -q -p no:cacheprovider
                                    ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(loop_programs PROPERTIES TIMEOUT 600 ENVIRONMENT
    "PYTHONPATH=${PROJECT_BINARY_DIR}/python")
