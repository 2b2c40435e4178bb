import os

from lyftctl.engine.runtime import job_files
from lyftctl.engine.runtime.job_files import JobLog, stderr_into


def test_noisy_stderr_rotates_with_the_log(tmp_path, monkeypatch):
    monkeypatch.setattr(job_files, "LOG_BYTES", 2000)
    log = JobLog(tmp_path / "job.log")
    with stderr_into(log):
        os.write(2, b"noise\n" * 200 + b"last words")
    assert sum(path.stat().st_size for path in tmp_path.glob("job.*")) < 4400
    assert list(log.read_new())[-1].text == "last words"


def test_a_reader_gets_each_entry_once_across_rotations(tmp_path, monkeypatch):
    monkeypatch.setattr(job_files, "LOG_BYTES", 500)
    writer, reader, seen = JobLog(tmp_path / "job.log"), JobLog(tmp_path / "job.log"), []
    for number in range(100):
        writer.write("info", str(number))
        if number % 3 == 0:
            seen += [int(entry.text) for entry in reader.read_new()]
    assert seen == list(range(100))
