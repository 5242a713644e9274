# Defines vm_profiler::vm_profiler, the shared library, and vm_profiler::static. Link vm_profiler::malloc
# or vm_profiler::malloc_static instead to add the malloc hooks.
if(TARGET vm_profiler::vm_profiler)
  return()
endif()
get_filename_component(_vmp_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(vm_profiler::vm_profiler SHARED IMPORTED)
set_target_properties(vm_profiler::vm_profiler PROPERTIES
  IMPORTED_LOCATION "${_vmp_prefix}/lib/libvm_profiler.so.0"
  IMPORTED_SONAME libvm_profiler.so.0)

add_library(vm_profiler::static STATIC IMPORTED)
set_target_properties(vm_profiler::static PROPERTIES
  IMPORTED_LOCATION "${_vmp_prefix}/lib/libvm_profiler.a"
  INTERFACE_LINK_LIBRARIES "dw;elf;z;@DISASSEMBLER@;stdc++;m;pthread"
  INTERFACE_LINK_OPTIONS "LINKER:-z,now")

# The hooks must be linked even if the program itself never calls malloc.
add_library(vm_profiler::malloc INTERFACE IMPORTED)
target_link_libraries(vm_profiler::malloc INTERFACE
  -Wl,--push-state,--no-as-needed "${_vmp_prefix}/lib/libvm_profiler_malloc.so" -Wl,--pop-state
  vm_profiler::vm_profiler)
add_library(vm_profiler::malloc_static INTERFACE IMPORTED)
target_link_libraries(vm_profiler::malloc_static INTERFACE
  -Wl,--push-state,--whole-archive "${_vmp_prefix}/lib/libvm_profiler_malloc.a" -Wl,--pop-state
  vm_profiler::static)

set_target_properties(vm_profiler::vm_profiler vm_profiler::static PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${_vmp_prefix}/include")
# A project in C alone has no C++ compiler to ask this of.
if(CMAKE_CXX_COMPILER_LOADED)
  set_target_properties(vm_profiler::vm_profiler vm_profiler::static PROPERTIES
    INTERFACE_COMPILE_FEATURES cxx_std_20)
endif()
unset(_vmp_prefix)
