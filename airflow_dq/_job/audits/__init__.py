"""The jobs of `audit_gate`: they make a staging, judge what the user's job did to it, and publish that."""
