"""Strategy + item -> episode: the shared types, agent loop, model back ends, toolkits, sandbox and Ray actors."""
