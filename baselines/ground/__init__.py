"""Labelled sites: preparing them, splitting them in space, storing them, and their patches."""
