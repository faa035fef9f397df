"""Builds torch extensions: against the lean headers where they suffice, and else against torch's."""
