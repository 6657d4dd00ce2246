"""Statistics and yardsticks: pure functions of arrays and models."""
