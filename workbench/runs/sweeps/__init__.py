"""Grids of runs, with one table and plot."""
