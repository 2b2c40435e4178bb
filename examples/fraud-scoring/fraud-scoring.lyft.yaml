# Scores payments with a service, and sets the risky ones aside for review.
#
#   export LYFTCTL_SECRET_SCORING_API_TOKEN=any-text
#   python3 service.py &
#   lyftctl apply
#
# `lyftctl test` needs neither the service nor the token.
name: fraud-scoring
context:
  service: http://127.0.0.1:8731
  out: out/{{ deployment }}
steps:
  score:
    input:
      files: {path: fixtures/payments.jsonl, json: true}
    actions:
      - remove:
          fields: [email]
      - call:
          http:
            url: "{{ service }}/v1/score"
            headers:
              Authorization: Bearer ${secret|scoring/api_token}
          timeout: 5s
          idempotency-key: "{{ event.id }}"
          response: {payload: object, max-size-bytes: 4KiB}
          telemetry: {team: fraud}
    dispatch:
      conditional:
        ports:
          risky: score >= 60
        unmatched: safe
  review:
    from: score.risky
    output:
      file: {path: "{{ out }}/review.jsonl"}
  approved:
    from: score.safe
    output:
      file: {path: "{{ out }}/approved.jsonl"}
  unscored:
    from: score.errors
    output:
      file: {path: "{{ out }}/unscored.jsonl"}
expect:
  id: id
  inputs: 6
  outputs:
    review: {ids: [p2, p5]}
    approved: {ids: [p1, p3, p6]}
    unscored: 1
