"""Errors that are correlated in space, in closed form, and what plots say about them."""
