"""Talks to the NVIDIA driver: devices, contexts, streams, timing and TMA descriptors."""
