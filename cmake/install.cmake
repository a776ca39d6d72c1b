# What `cmake --install` and `cpack` put where. No installed file names the prefix, so the whole
# tree can be moved.
#
# To make Debian packages, install dpkg-dev and file, build, and then run:
#
#     cpack --config build/CPackConfig.cmake -B build
#     sudo apt install ./build/gyre_*.deb    # and gyre-mpi_*.deb, for many machines
#
# The packages depend on the libraries of the system that built them.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME gyre)
set(libdir ${CMAKE_INSTALL_LIBDIR})
set(description "Compiles a whole training loop into one program")

install(TARGETS gyre gyre_static EXPORT gyre INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/gyre TYPE INCLUDE)
install(FILES README.md CONTRIBUTING.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
if(TARGET gyre_command)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(gyre_command PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
  install(TARGETS gyre_command)
endif()
if(TARGET gyre-onnx)
  install(TARGETS gyre-onnx EXPORT gyre INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY onnx/include/gyre TYPE INCLUDE)
endif()
if(TARGET gyre-mpi)
  install(TARGETS gyre-mpi LIBRARY COMPONENT mpi NAMELINK_SKIP)
endif()

# ---- For find_package and pkg-config

if(NOT GYRE_MINIMAL)
  set(static_needs ${GYRE_NEEDS_LIBRARIES})
  set(system_needs ${CMAKE_DL_LIBS})
endif()
list(APPEND system_needs m)

install(EXPORT gyre NAMESPACE gyre:: FILE gyre-targets.cmake DESTINATION ${libdir}/cmake/gyre)
configure_file(cmake/gyre-config.cmake.in gyre-config.cmake @ONLY)
write_basic_package_version_file(gyre-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/gyre-config.cmake ${PROJECT_BINARY_DIR}/gyre-config-version.cmake
        DESTINATION ${libdir}/cmake/gyre)

function(gyre_install_pc name libs private_libs)
  file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/gyre.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${libdir}/pkgconfig)
endfunction()

set(flags ${static_needs} ${system_needs})
list(TRANSFORM flags PREPEND -l)
list(APPEND flags ${CMAKE_THREAD_LIBS_INIT})
list(JOIN flags " " flags)
# Given -lgyre, a linker prefers the shared library, whatever `pkg-config --static` says.
set(archive "\${libdir}/libgyre.a ${flags}")
gyre_install_pc(gyre-static "${archive}" "")
if(GYRE_MINIMAL)
  gyre_install_pc(gyre "${archive}" "")
else()
  gyre_install_pc(gyre "-L\${libdir} -lgyre" "${flags}")
endif()
if(TARGET gyre-onnx)
  gyre_install_pc(gyre-onnx "-L\${libdir} -lgyre-onnx -lgyre" "")
endif()

# ---- For Debian. MPI has a package of its own, so that others need not install it.

if(top_level)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The Gyre authors")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY ${description})
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEB_COMPONENT_INSTALL ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY >=)
  set(CPACK_DEBIAN_GYRE_PACKAGE_NAME gyre)
  set(CPACK_DEBIAN_GYRE_DESCRIPTION "The C library, its headers and the gyre command.")
  set(CPACK_DEBIAN_GYRE_PACKAGE_SUGGESTS "gyre-mpi, gcc | c-compiler, libsleef-dev, zlib1g-dev")
  set(CPACK_DEBIAN_MPI_DESCRIPTION "Lets Gyre train across machines, under mpirun or Slurm.")
  set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "gyre (= ${PROJECT_VERSION})")
  include(CPack)
endif()
