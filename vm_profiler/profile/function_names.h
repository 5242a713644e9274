// The short forms of functions' names, and finding a function by what a user has typed.
#pragma once

#include "codemap/result.h"
#include "vm_profiler/profile.h"

namespace vmp::internal {

// A native function's name with its scopes, but no return type, template arguments or parameters.
// "std::vector<int> a::B<int>::f(int) const" gives "a::B::f". Any other function's is its name.
std::string ShortName(const Profile::Function& function);

// Says for each function whether `name` means it, as View::function describes. Whole names come
// first, so that "scan" does not also mean "Scanner::scan" where both exist.
Result<std::vector<bool>> FindFunctions(const Profile& profile, std::string_view name);

// A kNotFound that lists the first few of the names that there are.
Error NotFoundAmong(const std::string& message, const std::set<std::string>& names);

}  // namespace vmp::internal
