#pragma once

#include <map>
#include <string>
#include <vector>

namespace vmp::internal {

// Gathers what could not be recorded, so that a problem of a thousand processes is told once.
class Problems {
 public:
  // `process` may be empty.
  void Add(const std::string& problem, const std::string& process = "");
  // Returns a line for each problem, with the first few of its processes.
  std::vector<std::string> Lines() const;

 private:
  struct Affected {
    std::vector<std::string> named;
    std::string last;
    size_t count = 0;
  };

  std::map<std::string, Affected> problems_;
};

}  // namespace vmp::internal
