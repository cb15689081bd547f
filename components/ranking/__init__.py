"""From scores to checked, published lists."""
