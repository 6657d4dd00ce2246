"""How qpwm compiles loops with Numba, and the one such loop that the library needs."""
