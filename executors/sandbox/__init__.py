"""Runs model-written code in confined processes. See docs/tools.md.

The owner's side is `sandboxes`, `session`, `process` and `launcher`. The far side is `server`, `worker`, `cell`,
`confinement` and `host`. `wire` is what they say to each other. Neither side imports the other.
"""
