"""Run folders, the runs that fill them, and the jobs that carry them."""
