"""Smaller values for the stated limits, so that a test need not sit out the real ones."""


def shrink_limits(project, **values):
    """For each Python that the project starts from now on: its jobs, and the installed command."""
    folder = project.root.parent / "site"
    folder.mkdir(exist_ok=True)
    settings = "".join(f"assert limits.{name}\nlimits.{name} = {value!r}\n" for name, value in values.items())
    (folder / "sitecustomize.py").write_text(f"from lyftctl.model import limits\n{settings}")
    project.env["PYTHONPATH"] = str(folder)
