"""Folders, arrays and stacks, turned into faces on one grid."""
