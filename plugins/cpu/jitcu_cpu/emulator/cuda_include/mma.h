#error "<mma.h> is for tensor cores, which cannot run on the CPU"
