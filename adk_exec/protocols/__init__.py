"""How we talk to a running program: lines of JSON, JSON-RPC and ACP. No CLI is known here."""
