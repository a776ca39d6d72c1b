# What the first release wrote must open for ever. tests/cli/test_frozen.py has the command's part,
# and scripts/abi the API's.
add_executable(frozen_checkpoint test_checkpoint.c)
target_link_libraries(frozen_checkpoint PRIVATE gyre_support)
set_target_properties(frozen_checkpoint PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME frozen_checkpoint COMMAND frozen_checkpoint WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

if(GYRE_COMMAND) # the headers and the build agree on the version
  add_test(NAME version COMMAND gyre_command --version)
  set_tests_properties(version PROPERTIES PASS_REGULAR_EXPRESSION "^gyre ${PROJECT_VERSION}\n")
endif()
