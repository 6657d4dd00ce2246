# The published protocol, which is config.yaml as it stands.
