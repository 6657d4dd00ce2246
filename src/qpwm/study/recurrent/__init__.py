"""The benchmark of auxiliary losses on sb3-contrib's RecurrentPPO: `table_agents`."""
