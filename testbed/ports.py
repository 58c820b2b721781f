"""The default ports, where `--help` can read them without loading anything."""

REST_PORT = 8080
OPENFLOW_PORT = 6653
