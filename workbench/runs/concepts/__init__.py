"""Runs of the concept lab."""
