# The library: gyre::gyre, which is shared unless the build is minimal, and gyre::static.
#
# Both export only names that begin with gy_. A program with the static one still links SLEEF and
# zlib, and finds libgyre-mpi by the loader's usual search. Under add_subdirectory, Gyre adds only
# its include folder to the project's flags, and its targets' names begin with "gyre".
#
# In the minimal build, the shared and the static names in CMake and pkg-config both refer to one
# static library. With glibc before 2.34, a program also needs -pthread. The library differs in
# three ways:
# - Without SLEEF, libm does the rare cases of pow, sin and cos. They are slower, and
#   may differ in the last bit.
# - Without zlib, gzipped files and deflated npz members give GY_IO_ERROR. Checkpoints are the same,
#   but their checksums take longer.
# - Without a dynamic loader, there is no GPU, and MPI gives GY_IO_ERROR. Replicas work as threads,
#   or over the user's own `collectives`.
#
# The minimal build also runs with musl, and on 32-bit Arm with the portable kernels, though CI
# checks neither.

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/kernels/simd/[^/]*$") # see kernels.cmake
find_package(Threads REQUIRED)
set(dependencies Threads::Threads m)

add_compile_options(-ffunction-sections -fdata-sections) # for --gc-sections

if(GYRE_SLEEF)
  set(sleef sleef)
else()
  add_compile_definitions(GYRE_WITHOUT_SLEEF)
endif()

if(GYRE_MINIMAL)
  # These need zlib or a dynamic loader, and src/minimal stands in for them.
  list(FILTER sources EXCLUDE REGEX "/(base/crc|device/libraries|io/inflate|replicas/mpi).c$")
else()
  list(FILTER sources EXCLUDE REGEX "/minimal/[^/]*$")
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(GYRE_NEEDS REQUIRED IMPORTED_TARGET ${sleef} zlib)
  list(PREPEND dependencies PkgConfig::GYRE_NEEDS ${CMAKE_DL_LIBS})
endif()

# What code needs in order to use the library's insides.
add_library(gyre_internal INTERFACE)
target_include_directories(gyre_internal INTERFACE include src)
target_link_libraries(gyre_internal INTERFACE ${dependencies})

include(cmake/kernels.cmake)
include(cmake/runtime.cmake)
add_library(gyre_objects OBJECT ${sources} ${runtime_source})
target_link_libraries(gyre_objects PRIVATE gyre_internal)
set(objects $<TARGET_OBJECTS:gyre_objects> ${kernel_objects})

# Only the code that computes gains from -O3's unrolled and cloned loops. The compiler's own work is
# built at -O2, and what merely builds a graph or keeps books is built for size, which together takes
# a fifth off the library. A later line overrides an earlier one.
function(optimise level)
  list(JOIN ARGN | pattern)
  list(FILTER sources INCLUDE REGEX "/src/(${pattern})")
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:${level}>)
endfunction()
optimise(-O2 backend/cpu/emitter/ base/ batch/ data/ io/ ir/ ops/distributions ops/log_gamma ops/ports
         ops/packed_rows ops/size ops/state ops/view plan/ program/)
optimise(-Os backend/c/ backend/cpu/emitter/formula_ backend/cuda/ backend/profiling base/cgroup base/profile context/ device/ grad/ io/events io/json io/output io/zip ir/print ir/verify
         nn/ ops/counted_loop ops/fourier ops/linalg_ ops/list_ops passes/ plan/audit plan/bounds
         plan/listing plan/lower_ replicas/ solvers/ trace/ train/ variables/)
optimise(-O3 base/non_finite base/random ir/sweep replicas/sum train/finite_weights variables/initialize)

# Tables for unwinding are a tenth of the library. Only code that calls the user needs them, for the
# sake of a debugger or a profiler there; a build with -g has them all in its debugging sections.
set(inner ${sources})
list(FILTER inner INCLUDE REGEX "/src/(backend/c/|backend/cpu/emitter/|backend/cuda/team_|device/|batch/|ir/|ops/|passes/|plan/)")
list(FILTER inner EXCLUDE REGEX "/ops/ports.c$")
set_property(SOURCE ${inner} APPEND PROPERTY COMPILE_OPTIONS
             $<$<CONFIG:Release>:-fno-asynchronous-unwind-tables>)

# Where a hypervisor has turned off the prediction of indirect jumps, the VM's switch costs 8 ns
# through a table. Conditional branches are predicted everywhere.
set_source_files_properties(src/backend/cpu/vm.c PROPERTIES COMPILE_OPTIONS -fno-jump-tables)

# Only this one keeps the internal symbols in reach, for the tests.
add_library(gyre_core STATIC EXCLUDE_FROM_ALL ${objects})
target_link_libraries(gyre_core PUBLIC gyre_internal)

# In an archive, hidden symbols such as `error_set` would still clash with a program's own. So the
# objects are linked into one, in which they can be made local. Apple's linker does that unasked.
set(whole ${PROJECT_BINARY_DIR}/gyre${CMAKE_C_OUTPUT_EXTENSION})
separate_arguments(target_flags NATIVE_COMMAND "${CMAKE_C_FLAGS}")
if(CMAKE_C_COMPILER_TARGET)
  list(APPEND target_flags --target=${CMAKE_C_COMPILER_TARGET})
endif()
if(NOT APPLE)
  set(localize COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${whole})
endif()
add_custom_command(OUTPUT ${whole}
                   COMMAND ${CMAKE_C_COMPILER} ${target_flags} -r -nostdlib -o ${whole} ${objects}
                   ${localize}
                   DEPENDS gyre_core COMMAND_EXPAND_LISTS VERBATIM)
add_library(gyre_static STATIC ${whole})
target_include_directories(gyre_static INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(gyre_static PRIVATE "$<BUILD_INTERFACE:${dependencies}>")
set_target_properties(gyre_static PROPERTIES OUTPUT_NAME gyre EXPORT_NAME static LINKER_LANGUAGE C)
add_library(gyre::static ALIAS gyre_static)

if(GYRE_MINIMAL)
  add_library(gyre INTERFACE)
  target_link_libraries(gyre INTERFACE gyre_static)
else()
  add_library(gyre SHARED ${objects})
  target_link_libraries(gyre PRIVATE gyre_internal)
  target_include_directories(gyre PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  if(NOT APPLE) # its calls of its own public functions need no detour through a table
    target_link_options(gyre PRIVATE LINKER:-Bsymbolic-functions,--gc-sections)
  endif()
  # It looks for libgyre-mpi beside itself.
  set_target_properties(gyre PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                        BUILD_RPATH $ORIGIN INSTALL_RPATH $ORIGIN)
endif()
add_library(gyre::gyre ALIAS gyre)
