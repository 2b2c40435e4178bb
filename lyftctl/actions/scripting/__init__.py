"""Runs the scripts of the `script` and `java-script` actions."""
