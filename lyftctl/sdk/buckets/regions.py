"""Where Amazon serves a region. China, GovCloud and the other partitions each have a domain of their own."""

import json
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

USUAL_DOMAIN = "amazonaws.com"


@cache
def endpoint_in(region: str) -> str:
    return f"https://s3.{region}.{_domain(region)}"


def _domain(region: str) -> str:
    """The region's domain. It reads botocore's table as a file, since the import would slow every command."""
    package = find_spec("botocore")
    if not (package and package.origin):  # no request can be made without it
        return USUAL_DOMAIN
    table = json.loads(Path(package.origin).with_name("data").joinpath("partitions.json").read_bytes())
    for partition in table["partitions"]:
        if region in partition["regions"] or re.fullmatch(partition["regionRegex"], region):
            return str(partition["outputs"]["dnsSuffix"])
    return USUAL_DOMAIN
