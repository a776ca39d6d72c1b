# What pip puts into the package's folder beside the Python source: the extension module, the command
# with its libraries, and the source from which gyre-build-mpi makes libgyre-mpi.
set(parts gyre_python)
if(TARGET gyre_command)
  list(APPEND parts gyre_command gyre)
  if(TARGET gyre-onnx)
    list(APPEND parts gyre-onnx)
  endif()
endif()
if(TARGET gyre-mpi)
  list(APPEND parts gyre-mpi)
endif()

add_custom_target(gyre_wheel)
add_dependencies(gyre_wheel ${parts})
set_target_properties(${parts} PROPERTIES INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
# A wheel holds no symbolic links, so each library is stored under the name by which it is loaded.
set_property(TARGET ${parts} PROPERTY VERSION)
install(TARGETS ${parts} RUNTIME DESTINATION gyre COMPONENT python
                         LIBRARY DESTINATION gyre COMPONENT python NAMELINK_SKIP)

install(FILES _gyre_scripts.py DESTINATION . COMPONENT python)
install(FILES ../mpi/collectives.c DESTINATION gyre/_mpi COMPONENT python)
install(DIRECTORY ../include/gyre DESTINATION gyre/_mpi COMPONENT python)
