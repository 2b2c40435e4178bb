"""Drafts and published versions of workflows, and the deployments that are bound to them."""
