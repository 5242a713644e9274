#pragma once

#include <map>
#include <vector>

namespace vmp::internal {

// Numbers distinct values from zero, in the order that they are first seen.
template <typename T>
class Interner {
 public:
  size_t operator()(const T& value) {
    const auto [entry, is_new] = numbers_.try_emplace(value, values_.size());
    if (is_new) values_.push_back(value);
    return entry->second;
  }
  const std::vector<T>& values() const { return values_; }

 private:
  std::map<T, size_t> numbers_;
  std::vector<T> values_;
};

}  // namespace vmp::internal
