"""Runs that classify videos."""
