# The log router, with its critical events sent to an HTTP destination and proven there.
#
#   export LYFTCTL_SECRET_EVIDENCE_TOKEN=any-text
#   python destination.py &
#   lyftctl apply
name: log-router-http
context:
  logs: ../log-router/fixtures
  destination: http://127.0.0.1:8471/namespaces/critical
  out: out/{{ deployment }}
steps:
  gateway:
    input:
      files: {path: "{{ logs }}/gateway.jsonl", json: true}
  worker:
    input:
      files: {path: "{{ logs }}/worker.jsonl", json: true}
    actions:
      - rename:
          fields: {component: source, level: severity, text: message}
  validate:
    from: [gateway, worker]
    dispatch:
      conditional:
        ports:
          valid: present(event_id, timestamp, source, severity, message)
        unmatched: invalid
  quarantine:
    from: validate.invalid
    output:
      file: {path: "{{ out }}/quarantine.jsonl"}
  split:
    from: validate.valid
    dispatch:
      clone: [archive, critical]
  archive:
    from: split.archive
    transport:
      file-store: {path: "{{ out }}/spool"}
    output:
      file: {path: "{{ out }}/archive.jsonl"}
  critical:
    from: split.critical
    actions:
      - filter:
          how: {expression: severity == "critical"}
    output:
      http-post:
        url: "{{ destination }}/events"
        headers: {Authorization: "Bearer ${secret|evidence/token}"}
        run-field: run
        evidence:
          list: {url: "{{ destination }}/events?run={{ run_id }}", items: items, next: next, cursor: after}
          delete: {url: "{{ destination }}/events/{id}"}
          event-field: event
expect: {file: ../log-router/expected-summary.json}
