cases:
  - name: a score of 60 goes to review, and 59 does not
    in:
      - {id: a, amount_cents: 90000}
      - {id: b, amount_cents: 100}
    replies:
      score:
        - {when: amount_cents > 50000, reply: {id: a, score: 60}}
        - {reply: {id: b, score: 59}}
    out:
      review: [{id: a, score: 60}]
      approved: [{id: b, score: 59}]

  - name: the service never sees the email address
    in:
      - {id: a, email: ada@example.com}
    replies:
      score:
        - {when: email == nil, reply: {id: a, score: 0}}
    out:
      approved: 1

  - name: a payment that the service refuses is not approved
    in:
      - {id: a, coupon: SPRING}
    replies:
      score:
        - error: answered 422
    out:
      unscored: 1
