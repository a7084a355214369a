"""The service: a queue of searches behind an HTTP API and a dashboard, and the client that talks to it."""
