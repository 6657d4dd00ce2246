"""`qpwm.collect`: histories of any task with their test distances, without the workflow."""
