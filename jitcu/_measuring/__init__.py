"""Times functions on a device and restores their arguments, for jitcu.benchmark and autotune."""
