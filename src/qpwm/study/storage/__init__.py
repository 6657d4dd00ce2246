"""The files of a results folder: runs, checkpoints, audits and the record of the study."""
