cmake_minimum_required(VERSION 3.16)
project(embedder C CXX)
find_package(vm_profiler 0.1 REQUIRED)

add_library(example OBJECT embedding_example.cc)
target_link_libraries(example PRIVATE vm_profiler::vm_profiler)

foreach(kind vm_profiler static)
  add_executable(with_${kind} $<TARGET_OBJECTS:example>)
  target_link_libraries(with_${kind} PRIVATE vm_profiler::${kind} asmjit)
endforeach()

foreach(kind malloc malloc_static)
  add_executable(with_${kind} allocator.c)
  target_link_libraries(with_${kind} PRIVATE vm_profiler::${kind})
endforeach()
