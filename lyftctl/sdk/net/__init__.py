"""An HTTP client with TLS, secrets and the egress rule, and the options that set it up."""
