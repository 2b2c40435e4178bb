cases:
  - name: a critical worker record is normalized, archived and kept as evidence
    in:
      worker:
        - {event_id: w1, timestamp: "2026-03-01T10:00:00Z", component: billing, level: critical, text: down}
    out:
      archive: &normalized
        - {event_id: w1, timestamp: "2026-03-01T10:00:00Z", source: billing, severity: critical, message: down}
      critical: *normalized

  - name: a critical record with an empty message goes to quarantine only
    in:
      gateway:
        - {event_id: g1, timestamp: "2026-03-01T10:00:00Z", source: edge, severity: critical, message: ""}
    out:
      quarantine: 1

  - name: a line that is not JSON becomes a dead letter
    in:
      gateway: ["<html>"]
    dead-letters: [not a JSON object]
