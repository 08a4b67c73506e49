"""How much memory programs take at their peak and when idle: `./dev bench --footprint`."""
