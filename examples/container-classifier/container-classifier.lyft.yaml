# Sorts support tickets by running a container for each. Needs a local Docker daemon.
name: container-classifier
context:
  # Any image with awk will do. Plan warns until it is pinned: --var image=busybox@sha256:...
  image: busybox:1.36
  out: out/{{ deployment }}
steps:
  classify:
    input:
      files: {path: fixtures/tickets.jsonl, json: true}
    actions:
      - call:
          description: Add a topic to the ticket
          runner: container
          container:
            image: "{{ image }}"
            command: [awk]
            args: [-f, /classifier/classify.awk]
            env:
              DEFAULT_TOPIC: general
            mounts:
              - {source: classifier, target: /classifier}
            resources: {memory: 64MiB}
            timeout: 20s
          timeout: 30s
          concurrency: {max-in-flight: 2}
          response: {payload: object}
    dispatch:
      conditional:
        ports:
          urgent: topic == "outage"
        unmatched: routine
  urgent:
    from: classify.urgent
    output:
      file: {path: "{{ out }}/urgent.jsonl"}
  routine:
    from: classify.routine
    output:
      file: {path: "{{ out }}/routine.jsonl"}
expect:
  id: id
  inputs: 4
  outputs:
    urgent: {ids: [t-2]}
    routine: {ids: [t-1, t-3, t-4]}
  partition: [urgent, routine]
