"""Events that wait inside a deployment.

A durable edge is the queue between two jobs. `edge_writer` frames each payload as one of `blocks`, and
`edge_reader` reads them back. Where the segments are kept is the transport's business (`sdk.segments`).
`replay` feeds dead letters to their steps again.
"""
