"""What one build does differently from another, by their histories alone and with no rule."""
