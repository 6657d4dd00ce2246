"""`qpwm.score`: latents in, numbers out."""
