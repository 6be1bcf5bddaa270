"""What an adaptation stores, and the controller that it makes. `adapt` writes these, and export reads them."""
