// What the public headers need of a compiler beyond standard C++. None of it is part of the API.
//
// VMP_RETURN_ADDRESS and VMP_CFA describe the function that they are inlined into. MSVC inlines
// nothing under /Ob0, so code that publishes frames must be built with at least /Ob1.
#pragma once

#if defined(_MSC_VER)
#include <intrin.h>
#define VMP_ALWAYS_INLINE __forceinline
#define VMP_RETURN_ADDRESS() _ReturnAddress()
#define VMP_CFA() (static_cast<char*>(_AddressOfReturnAddress()) + sizeof(void*))
#else
#define VMP_ALWAYS_INLINE [[gnu::always_inline]] inline
#define VMP_RETURN_ADDRESS() __builtin_return_address(0)
#define VMP_CFA() __builtin_dwarf_cfa()
#endif
