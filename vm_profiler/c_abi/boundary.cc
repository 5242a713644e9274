#include "vm_profiler/c_abi/boundary.h"

namespace vmp::internal {
namespace {

// Not an array: after dlopen, all of our thread-locals must fit a small reserve of the loader's.
thread_local std::string last_error;

}  // namespace

vmp_status Report(const Error& error) {
  last_error = error.message;
  switch (error.code) {
    case ErrorCode::kInvalidArgument:
      return VMP_INVALID_ARGUMENT;
    case ErrorCode::kNotFound:
      return VMP_NOT_FOUND;
    case ErrorCode::kWrongState:
      return VMP_WRONG_STATE;
    case ErrorCode::kSystem:
      break;
  }
  return VMP_SYSTEM_ERROR;
}

Status WriteTo(vmp_sink sink, void* context, std::string_view bytes) {
  if (Required(sink, "sink")(context, bytes.data(), bytes.size()) == 0) return {};
  return Error{ErrorCode::kSystem, "the sink failed"};
}

}  // namespace vmp::internal

const char* vmp_version() { return VMP_VERSION; }

const char* vmp_last_error() { return vmp::internal::last_error.c_str(); }
