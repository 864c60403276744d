"""What a search hands over and a verifier rebuilds: confirmed refits, and the figures from them."""
