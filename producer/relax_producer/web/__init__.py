"""`relax serve`: the HTTP API and the pages. `relax report` shares their templates."""
