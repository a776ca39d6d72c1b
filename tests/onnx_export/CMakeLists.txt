# Export to ONNX. The models are checked by the onnx package, and run in onnxruntime.
if(NOT TARGET gyre-onnx)
  return()
endif()

add_executable(test_onnx_export test_onnx_export.c)
target_link_libraries(test_onnx_export PRIVATE gyre_onnx_objects gyre_basics)
add_test(NAME test_onnx_export COMMAND test_onnx_export)

file(GLOB generator CONFIGURE_DEPENDS ../random/*.c)
list(FILTER generator EXCLUDE REGEX "/(main|check).c$")
add_executable(write_random write_random.c ${generator})
target_link_libraries(write_random PRIVATE gyre_onnx_objects gyre_basics)
set_target_properties(test_onnx_export write_random PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

if(CMAKE_CROSSCOMPILING OR GYRE_SANITIZE OR GYRE_FUZZ OR NOT EXISTS ${GYRE_PYTHON})
  return()
endif()

add_test(NAME onnx_export COMMAND ${GYRE_PYTHON} -B -m pytest -q -p no:cacheprovider
                                  ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(onnx_export PROPERTIES TIMEOUT 600 ENVIRONMENT
    "PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/tests/loops;GYRE_WRITE_RANDOM=$<TARGET_FILE:write_random>")
