"""Users' own tasks: `.pomdp` files, and Gymnasium environments that can save their state."""
