"""Runs that train a patch, or test one."""
