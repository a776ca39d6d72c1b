# A libFuzzer program for each fuzz_*.c. scripts/fuzz runs them.
file(GLOB harnesses CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${harnesses})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE gyre_core)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
