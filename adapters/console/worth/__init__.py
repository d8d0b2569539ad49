"""The page that says what the estimate is worth."""
