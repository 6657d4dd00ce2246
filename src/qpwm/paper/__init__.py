"""All that is about this one paper: its six tasks, its controls and its claims."""
