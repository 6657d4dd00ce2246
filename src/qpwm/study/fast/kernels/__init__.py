"""The CPU's compiled code, in single precision. Importing a module compiles it, or loads it.

Nothing here reorders a sum or depends on where an array lies, so a run repeats bit for bit.
`d_x` is the gradient of the loss by `x`. No kernel checks the bounds of its arrays.
"""
