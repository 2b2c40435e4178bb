"""Buckets on the real S3 server, and what they hold behind their delete markers."""

import secrets
from copy import copy


def unclaimed(keys):
    return [key for key in keys if not key.endswith("-claim.staged")]


def new_bucket(s3, **settings):
    """The same server, with a bucket for one test alone."""
    other, name = copy(s3), f"b{secrets.token_hex(4)}"
    other.options, other.bucket = s3.options | {"bucket-name": name}, s3.bucket.named(name)
    with other.bucket._client() as client:
        client.create_bucket(Bucket=name, **settings)
    return other


def set_versioning(s3, status):
    with s3.bucket._client() as client:
        client.put_bucket_versioning(Bucket=s3.bucket.name, VersioningConfiguration={"Status": status})


def versions(s3, prefix):
    """The key of each version and delete marker, by a listing that is not the one under test."""
    with s3.bucket._client() as client:
        pages = client.get_paginator("list_object_versions").paginate(Bucket=s3.bucket.name, Prefix=prefix)
        found = [it for page in pages for it in page.get("Versions", []) + page.get("DeleteMarkers", [])]
    return sorted(it["Key"] for it in found)
