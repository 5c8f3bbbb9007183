"""Column types: exact casts, what each kind of store can hold, and text for what it cannot."""
