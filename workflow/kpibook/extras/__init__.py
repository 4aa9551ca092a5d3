"""Features that the monthly run does not need. Only `cli` and `api` import them."""
