from pathlib import Path

import pytest

from bandwise.files import publish


@pytest.mark.parametrize("failing", range(5))
def test_a_failed_move_puts_the_old_set_back(tmp_path, monkeypatch, failing):
    staged, folder = tmp_path / "staged", tmp_path / "out"
    for place, names in ((staged, "ab"), (folder, "abc")):
        place.mkdir()
        for name in names:
            (place / name).write_text(place.name, encoding="utf-8")
    moves, move = [], Path.replace

    def fallible(source, target):
        assert len({file.read_text(encoding="utf-8") for file in folder.iterdir()}) <= 1
        moves.append(source)
        if len(moves) == failing + 1:
            raise PermissionError
        return move(source, target)

    monkeypatch.setattr(Path, "replace", fallible)
    with pytest.raises(PermissionError):
        publish(staged, folder, replaces="c")
    kept = {file.name: file.read_text(encoding="utf-8") for file in folder.iterdir()}
    assert kept == dict.fromkeys("abc", "out")
