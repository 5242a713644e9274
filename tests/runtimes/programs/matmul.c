/* Usage: matmul loop|mixed SECONDS
 * oneDNN generates the kernels for this, and announces them through the JIT Profiling API. */
#include <dnnl.h>
#include <stdlib.h>
#include <time.h>

enum { kSide = 512 };

int main(int argc, char** argv) {
  static float in[kSide * kSide];
  static float out[kSide * kSide];
  if (argc != 3) return 2;
  while (clock() < strtol(argv[2], NULL, 10) * CLOCKS_PER_SEC)
    dnnl_sgemm('N', 'N', kSide, kSide, kSide, 1, in, kSide, in, kSide, 0, out, kSide);
  return 0;
}
