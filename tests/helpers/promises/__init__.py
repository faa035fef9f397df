"""What scripts/record_release.py records of a release, and tests/project/test_promises.py checks.

These modules use only public names, so that they run under any release.
"""
