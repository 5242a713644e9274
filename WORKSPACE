workspace(name = "vm_profiler")
