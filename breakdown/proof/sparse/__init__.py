"""Questions about sparse rows."""
