"""Applying an export to imagery: maps, and totals by parcel."""
