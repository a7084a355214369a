"""The types that every layer shares: items, pictures, strategies, episodes and errors."""
