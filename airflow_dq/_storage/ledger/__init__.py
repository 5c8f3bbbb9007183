"""The ledger of a target: a lock, and what earlier publishes noted. docs/guarantees.md states the protocol."""
