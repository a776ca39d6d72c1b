# The sources in src/backend/cpu/kernels/simd are compiled once for each instruction set and float type.
# Only they get an instruction set's flags, so the library loads on any CPU of its architecture.

file(GLOB simd_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backend/cpu/kernels/simd/*.c)

# Builds the sets <isa>_f32 and <isa>_f64 over the vector layer in `header`, with any further
# arguments as compiler flags, and appends their object files to the list named by `into`.
function(gyre_add_kernels into isa header)
  foreach(bits 32 64)
    set(name ${isa}_f${bits})
    add_library(gyre_${name} OBJECT ${simd_sources})
    target_link_libraries(gyre_${name} PRIVATE gyre_internal)
    target_compile_definitions(gyre_${name} PRIVATE KERNEL_SET=${name} REAL_BITS=${bits}
                                                    VECTOR_HEADER="${header}")
    # In every build type: the templates need inlining, and -O3 only adds code to their loops.
    target_compile_options(gyre_${name} PRIVATE -O2 -falign-loops=32 ${ARGN})
    if(GYRE_SANITIZE)
      # Tracking each variable of the unrolled tiles would make them ten times slower to compile.
      target_compile_options(gyre_${name} PRIVATE -g1 -fno-sanitize-address-use-after-scope)
    endif()
    list(APPEND ${into} $<TARGET_OBJECTS:gyre_${name}>)
  endforeach()
  set(${into} ${${into}} PARENT_SCOPE)
endfunction()

# Ask the compiler, as kernels.c does: the system's processor may not be the target's.
include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" GYRE_X86_64)
check_symbol_exists(__aarch64__ "" GYRE_AARCH64)

gyre_add_kernels(kernel_objects portable backend/cpu/kernels/simd/vector_portable.h)
if(GYRE_X86_64)
  gyre_add_kernels(kernel_objects avx2 backend/cpu/kernels/simd/vector_avx2.h -mavx2 -mfma)
  gyre_add_kernels(kernel_objects avx512 backend/cpu/kernels/simd/vector_avx512.h -mavx512f -mfma)
elseif(GYRE_AARCH64)
  gyre_add_kernels(kernel_objects neon backend/cpu/kernels/simd/vector_neon.h)
endif()
