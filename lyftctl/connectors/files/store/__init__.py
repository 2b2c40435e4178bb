"""The `file-store` output and transport: a folder of immutable segments."""
