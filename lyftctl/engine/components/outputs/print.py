from lyftctl.engine.components.base import Output
from lyftctl.engine.pipeline.batch import Parcel
from lyftctl.engine.storage.endpoints import JobContext, Sink


class Print(Output):
    """Writes events to the job's log, which `apply` shows while it waits and `logs` shows later.

    It is for looking: the log keeps only its last few megabytes, and a crash may repeat lines.
    """

    example = "print: {}"

    def open(self, context: JobContext, step: str) -> Sink:
        return _LogSink(context)


class _LogSink(Sink):
    def __init__(self, context: JobContext) -> None:
        self._log = context.log

    def write(self, parcel: Parcel) -> None:
        self._log("print", parcel.data.decode().removesuffix("\n"))
