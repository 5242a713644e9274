#pragma once

#include <memory_resource>

#include "vm_profiler/os/mapping.h"

namespace vmp::internal {

// Memory for the step handler, which may have interrupted malloc. One thread at a time.
class HandlerMemory : private std::pmr::memory_resource {
 public:
  std::pmr::memory_resource* get() { return &pool_; }

 private:
  void* do_allocate(size_t size, size_t /*alignment*/) override {
    return Mapping::Anonymous(size).value().Release().data();
  }
  void do_deallocate(void* start, size_t size, size_t /*alignment*/) override {
    const Mapping unmapped({static_cast<uint8_t*>(start), size});
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::pmr::unsynchronized_pool_resource pool_{this};
};

}  // namespace vmp::internal
