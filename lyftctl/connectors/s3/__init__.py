"""Objects in Amazon S3, or in a server that speaks its protocol.

`reading` is the `s3` input, and `store` the `s3` output and transport. The client is in `sdk.buckets`, since
a cluster's checkpoints need it too.
"""

PARTS = {
    "input": {"s3": "reading.input:S3Input"},
    "output": {"s3": "store.output:S3Output"},
    "transport": {"s3": "store.transport:S3Edge"},
    "resource": {
        "s3-store": "store.resource:S3StoreResource",
        "s3-edge": "store.resource:S3EdgeResource",
        "s3-remains": "store.resource:S3Remains",
    },
}
