"""Arguments in, one API call, text or JSON out."""
