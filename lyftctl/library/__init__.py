"""The public Python API. The command line and the MCP server are thin layers over it.

Methods import what they call inside their bodies, so that each command loads only what it needs.
"""
