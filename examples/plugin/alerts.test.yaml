cases:
  - name: a message is shouted
    in: [{id: a, message: fan stopped}]
    out:
      archive: [{id: a, message: FAN STOPPED}]

  - name: an event without a message passes as it is
    in: [{id: a}]
    out:
      archive: [{id: a}]

  - name: a message that is not text becomes a dead letter
    in: [{id: a, message: 7}]
    dead-letters: [is not text]
