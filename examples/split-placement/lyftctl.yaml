# Point these at your own Nomad and S3. docs/cluster.md describes the set-up.
groups:
  ingest:
    nomad: {address: "http://127.0.0.1:4646", node-pool: ingest}
  storage:
    nomad: {address: "http://127.0.0.1:4646", node-pool: storage}
checkpoints:
  s3:
    bucket-name: logs
    endpoint: http://127.0.0.1:8333
    access-key: ${secret|s3/id}
    secret-key: ${secret|s3/key}
