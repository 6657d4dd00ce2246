"""The tool-backed judge, for memos in prose. `loop` runs a case, and `audit` scores it."""
