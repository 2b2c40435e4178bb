# Web server lines become typed events that say who sent each request. Server errors are also
# written apart, and so is any line that is not an access log entry. The sample data is made up.
name: access-logs
context:
  out: out/{{ deployment }}
steps:
  read:
    input:
      files: {path: fixtures/*.log}
    actions:
      - extract: {pattern: apache-combined, remove: true}
    dispatch:
      conditional:
        ports:
          parsed: present(status)
        unmatched: other
  unparsed:
    from: read.other
    output:
      file: {path: "{{ out }}/unparsed.jsonl"}
  shape:
    from: read.parsed
    actions:
      - convert:
          conversions:
            - {field: status, conversion: num}
            - {field: bytes, conversion: num}
          null-behaviour: default
      - time:
          input-field: timestamp
          input-format: "%d/%b/%Y:%H:%M:%S %z"
      - enrich:
          lookup-file: clients.csv
          match: {client: address}
          add: {owner: owner, site: site}
          defaults: {owner: unknown}
      - script:
          description: Query strings can hold tokens, so they are cut off.
          condition: present(path)
          run: path = path:match("^[^?]*")
  requests:
    from: shape
    output:
      file: {path: "{{ out }}/requests.jsonl"}
  server-errors:
    from: shape
    actions:
      - filter:
          how: {expression: status >= 500}
    output:
      file: {path: "{{ out }}/server-errors.jsonl"}
expect:
  inputs: 12
  outputs:
    requests: 11
    server-errors: 2
    unparsed: 1
