# The double of NVIDIA's libraries, under both of their names. See double.h.
set(double ${PROJECT_BINARY_DIR}/tests/double)
add_library(cuda_double SHARED double_driver.c double_fibres.c)
target_include_directories(cuda_double PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(cuda_double PRIVATE _GNU_SOURCE)
target_compile_options(cuda_double PRIVATE -O2 -fno-sanitize=all -U_FORTIFY_SOURCE)
target_link_libraries(cuda_double PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(cuda_double PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${double})
add_custom_command(TARGET cuda_double POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E create_symlink libcuda.so.1 ${double}/libnvrtc.so.13)

if(CMAKE_CROSSCOMPILING OR GYRE_SANITIZE OR GYRE_FUZZ OR NOT EXISTS ${GYRE_PYTHON})
  return()
endif()

set(on_double LD_LIBRARY_PATH=${double})
add_test(NAME cuda_on_double COMMAND ${GYRE_PYTHON} -B -m pytest -q -p no:cacheprovider
                                     ${CMAKE_CURRENT_SOURCE_DIR}/test_against_cpu.py
                                     ${CMAKE_CURRENT_SOURCE_DIR}/test_kernels.py
                                     ${CMAKE_CURRENT_SOURCE_DIR}/test_on_double.py)
set_tests_properties(cuda_on_double PROPERTIES TIMEOUT 600 ENVIRONMENT
    "${on_double};PYTHONPATH=${PROJECT_BINARY_DIR}/python;GYRE_COMMAND=${PROJECT_BINARY_DIR}/gyre")

add_test(NAME cuda_random_programs COMMAND random_programs 1 4 0)
set_tests_properties(cuda_random_programs PROPERTIES TIMEOUT 600 ENVIRONMENT
    "${on_double};GYRE_DEVICE=cuda;GYRE_DOUBLE_CC=${CMAKE_C_COMPILER} -O0")
