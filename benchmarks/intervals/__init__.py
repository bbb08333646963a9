"""Seeded simulations of every interval and verdict, through the product's own scoring code."""
