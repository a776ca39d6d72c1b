# Gyre against the Python packages whose files it reads and writes. Each test_*.py runs under
# pytest, and finds the programs built from this folder's C files in the folder GYRE_TOOLS.
set(GYRE_PYTHON ${PROJECT_SOURCE_DIR}/build/venv/bin/python CACHE FILEPATH
    "A Python with the packages that scripts/test installs")
if(CMAKE_CROSSCOMPILING OR NOT EXISTS ${GYRE_PYTHON})
  message(STATUS "Leaving out the tests that need ${GYRE_PYTHON}")
  return()
endif()

file(GLOB tools CONFIGURE_DEPENDS *.c)
foreach(source ${tools})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE gyre_core)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

file(GLOB tests CONFIGURE_DEPENDS test_*.py)
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_test(NAME ${name} COMMAND ${GYRE_PYTHON} -B -m pytest -q -p no:cacheprovider ${source})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600
                       ENVIRONMENT GYRE_TOOLS=${CMAKE_CURRENT_BINARY_DIR})
endforeach()
