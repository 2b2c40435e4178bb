"""All that a connector or an action may build on."""
