"""The REST API client and the `mirrordeck request` command. Neither imports Django."""
