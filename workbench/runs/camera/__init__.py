"""Live frames from visitors' cameras, classified beside whatever job is running."""
