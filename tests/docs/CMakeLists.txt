# The manual is right. Its Python examples are run by tests/python/test_manual.py.
if(CMAKE_CROSSCOMPILING OR GYRE_SANITIZE OR GYRE_FUZZ OR NOT EXISTS ${GYRE_PYTHON})
  return()
endif()

add_test(NAME manual COMMAND ${GYRE_PYTHON} -B -m pytest -q -p no:cacheprovider
                             ${CMAKE_CURRENT_SOURCE_DIR})
set(environment GYRE_BUILD=${PROJECT_BINARY_DIR} PYTHONPATH=${PROJECT_BINARY_DIR}/python
                CC=${CMAKE_C_COMPILER})
set_tests_properties(manual PROPERTIES TIMEOUT 600 ENVIRONMENT "${environment}")
