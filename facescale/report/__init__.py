"""Results as pictures and pages. Nothing here reads or writes a file."""
