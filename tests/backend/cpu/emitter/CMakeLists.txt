# What the fuzz tests of the emitter share.
add_library(gyre_emitter_trials OBJECT generate.c interpret.c trials.c)
target_link_libraries(gyre_emitter_trials PUBLIC gyre_testing)

if(GYRE_EMULATE_AVX512 AND GYRE_X86_64)
  find_library(ZYDIS_LIBRARY Zydis REQUIRED)
  target_sources(gyre_emitter_trials PRIVATE ../emulated/evex.c)
  set_source_files_properties(../emulated/evex.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  target_compile_definitions(gyre_emitter_trials PRIVATE GYRE_EMULATE_AVX512)
  target_link_libraries(gyre_emitter_trials PUBLIC ${ZYDIS_LIBRARY})
  target_link_options(gyre_emitter_trials PUBLIC LINKER:--wrap=cpu_supports,--wrap=kernels_for)
endif()

foreach(name bodies programs)
  target_link_libraries(test_emitter_${name} PRIVATE gyre_emitter_trials)
endforeach()
