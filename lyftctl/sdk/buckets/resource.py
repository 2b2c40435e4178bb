"""What stores, edges and checkpoints in S3 have in common: a claim, and objects that may have versions."""

from abc import abstractmethod

from lyftctl.model.errors import LyftError
from lyftctl.model.manifest import Owned
from lyftctl.sdk.buckets.claims import Claim
from lyftctl.sdk.buckets.objects import RunObjects
from lyftctl.sdk.progress import Commit
from lyftctl.sdk.resource import Resource
from lyftctl.sdk.site import Site


def has_no_run_folder(site: Site) -> bool:
    return not site.run.path.exists()


class BucketPlace(Resource):
    @abstractmethod
    def objects(self, site: Site, thing: Owned) -> RunObjects: ...

    def claim_of(self, site: Site, thing: Owned) -> Claim:
        objects = self.objects(site, thing)
        return Claim(site, objects.bucket, objects.folder + objects.claim, thing.address)

    def conflict(self, site: Site, thing: Owned, ours: bool) -> str | None:
        claim = self.claim_of(site, thing)
        try:
            if why := claim.refusal(ours):
                return why
            # What a destroy kept has no claim any more, and what version 0.1.0 wrote never had one.
            is_new = not (ours or claim.is_marked() or site.progress.counts)
            if is_new and any(not it.marker for it in self.objects(site, thing).versions()):
                return (
                    f"{thing.address} already holds objects of the run {site.run_id}, so another state has "
                    "applied this plan; make a plan for each state"
                )
        except LyftError as error:
            return str(error)
        return None

    def warnings(self, site: Site, thing: Owned) -> list[str]:
        try:
            return self.objects(site, thing).warnings()
        except LyftError as error:  # a place that the workflow no longer names must not stop a plan
            return [str(error)]

    def is_unclaimed(self, site: Site, thing: Owned) -> bool:
        return not self.claim_of(site, thing).is_marked()

    def claim(self, site: Site, thing: Owned, commit: Commit) -> None:
        self.claim_of(site, thing).make(commit)

    def is_anothers(self, site: Site, thing: Owned) -> bool:
        return bool(self.claim_of(site, thing).refusal())

    def occupants(self, site: Site, thing: Owned) -> list[str]:
        return [thing.address] if self.is_anothers(site, thing) else self.observe(site, thing)

    def observe(self, site: Site, thing: Owned) -> list[str]:
        """Raises while another state holds the place: what is there is then neither gone nor ours."""
        self.claim_of(site, thing).check()
        return self.objects(site, thing).describe(has_no_run_folder(site))

    def is_removable(self, site: Site, thing: Owned) -> bool:
        """Even if nothing is to be seen, since only a removal may show that the bucket keeps versions."""
        return not self.is_anothers(site, thing)

    def remove(self, site: Site, thing: Owned) -> None:
        self.claim_of(site, thing).check()
        self.objects(site, thing).remove()
