"""What hostile input costs, at our stated limits and at a tenth of them."""
