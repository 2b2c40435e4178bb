from lyftctl.engine.components.base import Output
from lyftctl.engine.pipeline.batch import Parcel
from lyftctl.engine.storage.endpoints import JobContext, Sink


class Discard(Output):
    """Drops events on purpose. The ledger counts them."""

    example = "discard: {}"
    drops = True

    def open(self, context: JobContext, step: str) -> Sink:
        return _Nowhere()


class _Nowhere(Sink):
    def write(self, parcel: Parcel) -> None:
        pass
