name: alerts

steps:
  archive:
    input:
      files: {path: alerts.jsonl, json: true}
    actions:
      - shout: {field: message}
    output:
      gzip-store: {path: out/alerts}

expect:
  id: id
  outputs:
    archive: {count: 3}
