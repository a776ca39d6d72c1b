# Misuse of every public function. The calls are written from the headers, so none can be left out.
find_package(Python3 COMPONENTS Interpreter)
if(CMAKE_CROSSCOMPILING OR NOT Python3_FOUND)
  return()
endif()

file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/gyre/*.h)
add_custom_command(OUTPUT calls.c
                   COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/write_calls.py
                           calls.c ${headers}
                   DEPENDS write_calls.py arguments.py ${headers})
set_source_files_properties(calls.c PROPERTIES COMPILE_OPTIONS -O0)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(test_misuse ${sources} calls.c)
target_link_libraries(test_misuse PRIVATE gyre_support)
set_target_properties(test_misuse PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_test(NAME test_misuse COMMAND test_misuse)
set_tests_properties(test_misuse PROPERTIES TIMEOUT 1200)
