"""Tables and figures. Each is one function here, and one line in workflow/targets.py."""
