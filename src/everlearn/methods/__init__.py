"""Ways of learning without forgetting. `registry` lists them without importing torch."""
