"""The rules for a server that strangers can reach, and the Space that holds one."""
