from lyftctl.sdk.component import Output


class Discard(Output):
    """Drops events on purpose. The ledger counts them."""

    example = "discard: {}"
    drops = True
