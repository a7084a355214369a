"""Pages rendered on the server. A small script keeps them live, sends forms to the API and draws the charts."""
