/* Prints its live bytes as folded stacks. It needs the malloc hooks. */
#include <stdio.h>
#include <stdlib.h>

#include "vm_profiler/vmp.h"

static int Print(void* file, const char* bytes, size_t size) {
  return fwrite(bytes, 1, size, file) != size;
}

static void* volatile kept;

int main(void) {
  static char heap[100];
  const vmp_options options = {.size = sizeof options, .clock = VMP_CLOCK_NONE};
  const vmp_allocation_options everything = {.size = sizeof everything, .interval = 1};
  vmp_profile* profile = NULL;
  if (vmp_start(&options) != VMP_OK || vmp_start_allocation_sampling(&everything) != VMP_OK) {
    fprintf(stderr, "%s\n", vmp_last_error());
    return 1;
  }
  kept = malloc(1000);
  vmp_report_allocation(&heap[0], 1, "A");
  vmp_report_allocation(&heap[10], 2, "B");
  vmp_report_allocation(&heap[20], 4, NULL);
  vmp_report_move(&heap[10], &heap[90]);
  vmp_report_object_freed(&heap[20]);
  vmp_report_range_freed(heap, 15);
  return vmp_stop_allocation_sampling() != VMP_OK || vmp_stop(&profile) != VMP_OK ||
         vmp_set_metric(profile, VMP_LIVE_BYTES) != VMP_OK ||
         vmp_export(profile, ".folded", Print, stdout) != VMP_OK;
}
