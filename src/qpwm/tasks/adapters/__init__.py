"""From a Gymnasium environment or a `.pomdp` file to a `Task`."""
