"""Components that other packages provide, through the entry-point groups `lyftctl.inputs`, `.actions`
and `.outputs`. Nothing here is imported for a workflow that uses only built-in components.
"""
