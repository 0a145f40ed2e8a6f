"""Stan programs as trees: parse them, rewrite them and print them."""
