# The importer through its C interface. Its tests in Python need PyTorch, and scripts/onnx runs them.
if(NOT TARGET gyre-onnx)
  return()
endif()

add_executable(test_onnx_import import/test_onnx_import.c import/messages.c)
target_link_libraries(test_onnx_import PRIVATE gyre_onnx_objects gyre_support)
set_target_properties(test_onnx_import PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_test(NAME test_onnx_import COMMAND test_onnx_import)
set_tests_properties(test_onnx_import PROPERTIES TIMEOUT 600)

if(GYRE_FUZZ)
  add_executable(fuzz_onnx import/fuzz_onnx.c)
  target_link_options(fuzz_onnx PRIVATE -fsanitize=fuzzer)
else() # never built, but tells the linter how to read it
  add_library(fuzz_onnx OBJECT EXCLUDE_FROM_ALL import/fuzz_onnx.c)
endif()
target_link_libraries(fuzz_onnx PRIVATE gyre_onnx_objects gyre_core)
