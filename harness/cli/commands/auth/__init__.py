"""Sign the built-in agent in to ChatGPT, or out."""
