"""The compiled code that is kept between runs."""

import os

from qqw_bayes.engines.kernel import machine


def test_only_the_newest_programs_are_kept_and_other_files_stay(tmp_path, monkeypatch):
    monkeypatch.setenv("QQW_CACHE", str(tmp_path))
    monkeypatch.setattr(machine, "_MOST_KEPT", 2)
    folder, compiled = tmp_path / "kernels", []
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")

    def ask(source):
        for path in folder.iterdir():
            earlier = path.stat().st_mtime - 10
            os.utime(path, (earlier, earlier))
        machine.kept_on_disk(source, lambda: ("", compiled.append(source)))

    for source in "abcbca":
        ask(source)
    assert compiled == ["a", "b", "c", "a"]
    assert len(list(folder.iterdir())) == 3 and (folder / "notes.txt").exists()
