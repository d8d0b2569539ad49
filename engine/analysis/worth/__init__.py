"""What steering a dryer by its moisture estimate is worth, in moisture, product, energy and money."""
