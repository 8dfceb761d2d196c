"""Optimal recovery of faces, patch by patch (Muresan and Parks)."""
