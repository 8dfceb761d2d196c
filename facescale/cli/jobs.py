"""The command that runs a job file."""
