"""What a run has sent to an HTTP destination."""

from typing import TYPE_CHECKING

from lyftctl.model import event_json
from lyftctl.model.errors import LyftError
from lyftctl.model.manifest import Owned
from lyftctl.model.secrets import scrub
from lyftctl.model.text import plural
from lyftctl.sdk.resource import Contents, Readback, Resource, Role
from lyftctl.sdk.site import Site

if TYPE_CHECKING:
    from lyftctl.connectors.http.post.destination import Destination


def _destination(site: Site, thing: Owned) -> "Destination":
    from lyftctl.connectors.http.post.destination import Destination  # httpx is slow to import

    return Destination(thing, site.run_id)


class Objects(Resource):
    role = Role.OUTPUT
    serves_several_steps = True

    def observe(self) -> list[str]:
        with _destination(self.site, self.thing) as destination:
            return [scrub(f"{found.id} in {self.address}") for found in destination.objects()]

    def remove(self) -> None:
        """Lists to the end first, since deleting would shift the pages."""
        with _destination(self.site, self.thing) as destination:
            for found in destination.objects():
                destination.delete(found.id)
            if left := destination.objects():
                raise LyftError(
                    f"the destination still lists {plural(len(left), 'object')} after their deletion"
                )

    def contents(self) -> Contents:
        return Contents(len(self.observe()), None)

    def examine(self) -> Readback:
        with _destination(self.site, self.thing) as destination:
            lines = [event_json.encode(found.event) for found in destination.objects()]
        return Readback(len(lines), lambda: iter(lines), exact=False)
