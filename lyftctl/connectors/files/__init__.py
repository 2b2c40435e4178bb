"""Files and folders on a disk."""

PARTS = {
    "input": {"files": "reading.input:Files"},
    "output": {"file": "writing.output:File", "file-store": "store.output:FileStore"},
    "transport": {"file-store": "store.transport:FileStoreEdge"},
    "resource": {
        "file": "writing.resource:FileResource",
        "store": "store.resource:StoreResource",
        "edge": "store.resource:EdgeResource",
    },
}
