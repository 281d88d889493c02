"""What the routes, the pages and the report share."""
