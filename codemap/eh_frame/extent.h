#pragma once

#include <algorithm>

#include "codemap/address.h"

namespace vmp::internal {

// Where the unwind data is that a JIT has passed to __register_frame.
struct RegisteredExtent {
  AddressRange records;
  AddressRange earlier_cies;  // Those that the records share with the ones before them.
};

// Measures what each call of __register_frame adds. libgcc takes the address of a record to mean
// the whole rest of the section. LLVM's libunwind takes it to mean one FDE, so a JIT calls it for
// each. To serve both in linear time, this remembers how much of the section has been covered.
// One thread at a time.
class RegistrationScanner {
 public:
  // `word_at` gives the 32 bits at an address, or zero.
  RegisteredExtent Scan(Address first_record, const auto& word_at) {
    constexpr size_t kLargest = size_t{256} << 20;
    constexpr size_t kLengthSize = sizeof(uint32_t);
    const bool is_fde = word_at(first_record) != 0 && word_at(first_record + kLengthSize) != 0;
    if (!is_fde) covered_ = {};
    const bool is_covered = covered_.Contains(first_record);

    Address end = first_record;
    Address first_cie = first_record;
    Address last_cie;
    while (const uint32_t length = word_at(end)) {
      if (end - first_record + length >= kLargest) break;
      const uint32_t back_to_cie = word_at(end + kLengthSize);
      if (const Address cie = end + kLengthSize - back_to_cie;
          back_to_cie < kLargest && cie < first_record) {
        first_cie = std::min(first_cie, cie);
        last_cie = std::max(last_cie, cie);
      }
      end = end + kLengthSize + length;
      if (is_covered || end == covered_.start) break;
    }
    if (!is_covered)
      covered_ = {first_record, (end == covered_.start ? covered_.end() : end) - first_record};

    if (first_cie == first_record) return {{first_record, end - first_record}};
    const Address end_of_cies = std::min(last_cie + kLengthSize + word_at(last_cie), first_record);
    return {{first_record, end - first_record}, {first_cie, end_of_cies - first_cie}};
  }

  // Call this when any data is deregistered, since its memory may be used for a new section.
  void Forget() { covered_ = {}; }

 private:
  AddressRange covered_;
};

}  // namespace vmp::internal
