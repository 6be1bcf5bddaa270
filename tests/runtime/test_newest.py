import os

from hdedge.common.newest import ADAPTATION_FILE, JOURNAL_FOLDER, LAST_CHECKPOINT, RUNS, newest_run


def test_an_adaptation_is_as_new_as_its_last_episode(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adapted, trained = RUNS / "adapted", RUNS / "trained"
    for time, marker in enumerate((adapted / ADAPTATION_FILE, trained / LAST_CHECKPOINT), 1):
        marker.parent.mkdir(parents=True)
        marker.touch()
        os.utime(marker, (time, time))
    assert newest_run() == trained
    (adapted / JOURNAL_FOLDER).mkdir()
    (adapted / JOURNAL_FOLDER / "0000000.episode").touch()
    assert newest_run() == adapted
