"""What a computer does with a board at the end of its serial line."""
