"""The `file` output: one file that is appended to, and its rotations.

Words:

- The *mark* (`output_file.FileMark`) is what the checkpoint holds: the file's identity, and the length and
  hash of what is committed.
- The *sign* is a hidden file beside the output. It names the state that owns the path, repeats the last
  commit, and tells of the write that is under way. A state that is behind its sign has been restored.
- A *shared* file was there before (`existing: append`). It has no sign, and is never cut back or removed.
- A *rotated* file is one that the output set aside itself. A *departed* file is one that something else,
  such as logrotate, took away.

For each commit, `sink` has the `signer` note a `pending_write`, appends, and starts a `rotation` if one is
due. When the file is opened, `recovery` cuts back an uncommitted write, and looks among the `copies` for a
file that has departed.

`resource` is what plan, verify and destroy see. It uses `readback` to check every byte, and `traces` to find
files that were moved.
"""
