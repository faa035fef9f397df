"""Serves what a torch extension asks of Python: version 2 of the ABI, in include/jitcu/detail/host.h."""
