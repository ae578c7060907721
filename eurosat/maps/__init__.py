"""Applying an export: the loaded model, and maps of scenes."""
