"""The format of agent.yaml, and how a YAML file is read and checked."""
