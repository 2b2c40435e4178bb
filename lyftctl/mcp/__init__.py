"""The MCP server: the functions behind the commands, as tools for an assistant."""
