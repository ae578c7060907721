"""Biomass maps and parcel totals with intervals."""
