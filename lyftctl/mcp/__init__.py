"""The MCP server: the library, as tools for an assistant."""
