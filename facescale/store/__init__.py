"""The stored formats, and how an output is committed, checked and resumed."""
