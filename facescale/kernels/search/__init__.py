"""Exact nearest people: a fast filter proposes pairs, and one routine ranks them in float64."""
