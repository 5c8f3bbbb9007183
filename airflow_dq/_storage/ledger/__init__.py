"""The ledger of a target: a lock, and what earlier publishes noted. docs/architecture.md states the protocol."""
