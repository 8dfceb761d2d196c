"""The commands that upscale and fill faces."""
