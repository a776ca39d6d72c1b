file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(random_programs ${sources})
target_link_libraries(random_programs PRIVATE gyre_basics)
set_target_properties(random_programs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_test(NAME random_programs COMMAND random_programs)
set_tests_properties(random_programs PROPERTIES TIMEOUT 1200)

# The exported code of these once drew a warning from the C compiler.
foreach(seed 303120 305340 406550)
  add_test(NAME random_program_${seed} COMMAND random_programs ${seed} 1 1)
endforeach()
