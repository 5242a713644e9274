#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>
#include <variant>

namespace vmp {

enum class ErrorCode : uint8_t {
  kInvalidArgument,
  kNotFound,
  kWrongState,  // The call makes no sense now, such as stopping a profiler that is not running.
  kSystem,      // The operating system refused.
};

struct Error {
  ErrorCode code;
  std::string message;
};

// A value, or the reason that there is none. Taking the value of a failure aborts with its message.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::in_place_index<0>, std::move(value)) {}
  Result(Error error) : state_(std::in_place_index<1>, std::move(error)) {}

  bool ok() const { return state_.index() == 0; }
  // Call this only if ok() is false. Otherwise it aborts.
  const Error& error() const {
    const Error* error = std::get_if<1>(&state_);
    if (error == nullptr) std::abort();
    return *error;
  }

  T& value() & { return *Checked(this); }
  const T& value() const& { return *Checked(this); }
  T value() && { return std::move(*Checked(this)); }
  T* operator->() { return Checked(this); }
  const T* operator->() const { return Checked(this); }

 private:
  template <typename Self>
  static auto* Checked(Self* self) {
    if (!self->ok()) {
      std::fprintf(stderr, "vm_profiler: unchecked error: %s\n", self->error().message.c_str());
      std::abort();
    }
    return std::get_if<0>(&self->state_);
  }

  std::variant<T, Error> state_;
};

// Success, or the reason for failure.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(Error error) : result_(std::move(error)) {}

  bool ok() const { return result_.ok(); }
  // Call this only if ok() is false. Otherwise it aborts.
  const Error& error() const { return result_.error(); }
  // If this is a failure, prints its message and aborts.
  void OrAbort() const { result_.value(); }

 private:
  Result<std::monostate> result_{std::monostate{}};
};

inline Error InvalidArgument(std::string message) {
  return {ErrorCode::kInvalidArgument, std::move(message)};
}

}  // namespace vmp
