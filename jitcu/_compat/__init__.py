"""The functions of the original jitcu, with its signatures and defaults, on today's pipeline."""
