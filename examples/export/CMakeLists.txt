# One program writes gru.c and gru.h; the other is built from them, without Gyre.
add_executable(export-pretrain pretrain.c)
target_link_libraries(export-pretrain PRIVATE gyre m)
if(CMAKE_CROSSCOMPILING)
  return()
endif()

add_custom_command(OUTPUT gru.c gru.h COMMAND export-pretrain gru DEPENDS export-pretrain)
add_executable(export-fine-tune fine_tune.c gru.c)
target_include_directories(export-fine-tune PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(export-fine-tune PRIVATE m)
if(GYRE_TESTS)
  add_test(NAME example_export COMMAND export-fine-tune)
endif()
