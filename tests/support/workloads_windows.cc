#include "tests/support/workloads.h"

namespace vmp::test {

// Under Wine, a reading is a request to another process.
const int kTurnsBetweenReadings = 10'000'000;

}  // namespace vmp::test
