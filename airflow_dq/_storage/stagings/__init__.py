"""Stand-ins for a table, to which the user's job writes: a branch of Iceberg, or a shallow clone of Delta."""
