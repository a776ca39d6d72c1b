# Turns source files into the strings of src/backend/c/runtime.h. A file gives its EXPORTABLE sections,
# or all its text if it has none. Included, this sets up the step that runs it as a script.

set(scalars backend/c/runtime/scalars.h base/scalar_maths.c ops/kernel.h ops/elementwise.c
            ops/cast.c ops/squares.c)
set(exponentials backend/cpu/kernels/simd/polynomial.h backend/cpu/kernels/simd/exponential.h)
set(vectors backend/c/runtime/vectors.h)
set(products backend/c/runtime/products.h)
set(kernels backend/c/runtime/calls.h ir/op.h ir/op.c ops/ops.h base/random.h base/random.c ops/size.c
            ops/view.c ops/index.c ops/reduce.c ops/order.c ops/matmul.c ops/state.c
            ops/distributions.c ops/packed_rows.c)
set(linalg ops/matrices.h ops/linalg.c ops/qr_eigh.c)
set(lists base/blocks.h base/blocks.c base/list.c ops/list_ops.c)
set(layout ../include/gyre/layout_types.h)
set(taking backend/c/runtime/taking.h)
set(machine backend/cuda/runtime/machine.h)
set(teams backend/cuda/protocol.h backend/cuda/runtime/teams.h backend/cuda/runtime/progress.h
          backend/cuda/runtime/shapes.h)
set(shared_calls backend/cuda/runtime/shared_calls.h)
set(lanes backend/cuda/runtime/combining.h)
set(algebra backend/cuda/runtime/thin.h backend/cuda/runtime/tiles.h backend/cuda/runtime/kept_products.h
            backend/cuda/runtime/long_folds.h)
set(groups scalars exponentials vectors products kernels linalg lists layout taking machine teams shared_calls lanes algebra)
set(folder ${CMAKE_CURRENT_LIST_DIR}/../src)

if(NOT CMAKE_SCRIPT_MODE_FILE)
  set(runtime_source ${PROJECT_BINARY_DIR}/runtime.c)
  foreach(group ${groups})
    list(TRANSFORM ${group} PREPEND ${folder}/)
    list(APPEND runtime_inputs ${${group}})
  endforeach()
  add_custom_command(OUTPUT ${runtime_source}
                     COMMAND ${CMAKE_COMMAND} -DOUTPUT=${runtime_source} -P ${CMAKE_CURRENT_LIST_FILE}
                     DEPENDS ${runtime_inputs} ${CMAKE_CURRENT_LIST_FILE})
  return()
endif()

function(read_exportable path out)
  file(READ ${path} rest)
  string(FIND "${rest}" "#if EXPORTABLE\n" start)
  if(start EQUAL -1)
    set(${out} "${rest}\n" PARENT_SCOPE)
    return()
  endif()
  set(sections "")
  while(NOT start EQUAL -1)
    math(EXPR start "${start} + 15")
    string(SUBSTRING "${rest}" ${start} -1 rest)
    string(FIND "${rest}" "#endif" length)
    string(SUBSTRING "${rest}" 0 ${length} section)
    string(APPEND sections "\n${section}")
    string(FIND "${rest}" "#if EXPORTABLE\n" start)
  endwhile()
  # Two exported programs must be able to live in one executable.
  string(REGEX REPLACE "\n(bool|void|double|int64_t|const|list|fold_box) " "\nstatic \\1 " sections
                       "${sections}")
  set(${out} "${sections}" PARENT_SCOPE)
endfunction()

set(code "#include \"backend/c/runtime.h\"\n")
foreach(group ${groups})
  set(text "")
  foreach(file ${${group}})
    read_exportable(${folder}/${file} part)
    string(APPEND text "${part}")
  endforeach()
  # Only a compiler reads a GPU's kernel, so the library need not hold its comments and spaces.
  if("${${group}}" MATCHES "backend/cuda/")
    string(REGEX REPLACE "/\\*([^*]|\\*+[^*/])*\\*+/" "" text "${text}")
    string(REGEX REPLACE "[ \n]*\n *" "\n" text "${text}")
    string(REGEX REPLACE "  +" " " text "${text}")
  endif()
  file(WRITE ${OUTPUT}.text "${text}")
  file(READ ${OUTPUT}.text bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(APPEND code "const char runtime_${group}[] = {${bytes}0};\n")
endforeach()
file(WRITE ${OUTPUT} "${code}")
file(REMOVE ${OUTPUT}.text)
