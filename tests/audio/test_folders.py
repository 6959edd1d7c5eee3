from media import sweep, write_audio

from synthformer.audio.folders import find_recordings


def names(folder):
    return [path.relative_to(folder).as_posix() for path in find_recordings(folder)]


def test_recordings_come_in_natural_order_at_any_depth(tmp_path):
    for name in ["part10.wav", "part2.WAV", "day1/b.mp4", ".hidden/a.wav", "._part2.wav"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "day1" / "loop").symlink_to(tmp_path)
    assert names(tmp_path) == ["day1/b.mp4", "part2.WAV", "part10.wav"]


def test_a_file_of_unknown_suffix_is_taken_only_if_it_holds_audio(tmp_path):
    write_audio(tmp_path / "a.wav", sweep(1)).rename(tmp_path / "voicemail")
    write_audio(tmp_path / "news.ts", sweep(1))
    for name in ["code.ts", "notes.txt", "a.srt", "cover.jpg", "list.m3u"]:
        (tmp_path / name).write_text("let words = 1\n" * 99)
    assert names(tmp_path) == ["news.ts", "voicemail"]
