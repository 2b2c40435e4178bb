"""The `s3` input.

`source` lists the objects once, and reads them on a thread, in the order of their keys. `content` fetches an
object's bytes by range, and `prefetch` starts on the next small objects meanwhile. `marks` holds how far each
has been read. When an object has a new e-tag, it works out the succession: whether the new version starts
with what was read from the old.

`backlog` answers plan and verify, and `repeats` answers destroy. Neither changes anything.
"""
