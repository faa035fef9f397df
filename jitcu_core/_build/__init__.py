"""Runs one build after a cache miss, and explains it if it fails."""
