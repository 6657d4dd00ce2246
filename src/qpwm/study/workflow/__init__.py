"""What the Snakefile runs on: targets, folders, costs and the display."""

# Variables for every job's environment. glibc would otherwise hand every large temporary back to
# the system, and fault it in again.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
