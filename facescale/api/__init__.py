"""The public functions, and the nouns that they return."""
