"""`qpwm.diagnose`: an agent and a task in, a verdict on the agent's memory out.

`playing` records episodes, and `choices` forks them. `tracing` reads the choices from earlier
states, `interventions` wipes and swaps states, and `verdict` turns all that into a sentence.
"""
