# The replies stand in for the container, so these cases need no Docker daemon.
cases:
  - name: an outage is urgent, and any other topic is routine
    in:
      - {id: t-1, text: the site is down}
      - {id: t-2, text: I need a refund}
    replies:
      classify:
        - when: id == "t-1"
          reply: &outage {id: t-1, text: the site is down, topic: outage}
        - reply: &billing {id: t-2, text: I need a refund, topic: billing}
    out:
      urgent: [*outage]
      routine: [*billing]

  - name: a ticket that the classifier fails on becomes a dead letter
    in:
      - {id: t-3, text: hello}
    replies:
      classify:
        - error: the container exited with status 1
    dead-letters: [exited with status 1]
