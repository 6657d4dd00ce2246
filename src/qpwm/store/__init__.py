"""Every stored format. Each carries a name, a version and its provenance; none uses pickle."""
