from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from synthetic import coloured_images, grey_frames, write_video

from everlearn import EverlearnError, Learner
from everlearn.data.content import read_pictures
from everlearn.data.inspection import inspect
from everlearn.data.options import ReadingOptions
from everlearn.data.sample import Sample, Source

LEVELS = np.arange(0, 240, 6)


def pictures(content, kind="image", frames=1, options=None, **cut):
    """As a new model would read it, had this been its first input."""
    sample, options = Sample("", "", content, **cut), options or {}
    defaults = inspect(Source("", None, [sample], 1), options).defaults
    return list(read_pictures(sample, kind, frames, 224, ReadingOptions(**defaults | options)))


def frame_numbers(content, frames, **cut):
    return [round(np.mean(picture) / 6) for picture in pictures(content, "video", frames, **cut)]


def thumbnail(picture):
    return np.asarray(picture.resize((8, 8), Image.Resampling.BOX), dtype=float)


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [("mp4", "libx264"), ("mkv", "libx264"), ("avi", "mpeg4"), ("ts", "libx264")],
)
def test_frames_are_evenly_spaced_between_start_and_end(suffix, codec, tmp_path):
    video = write_video(tmp_path / f"clip.{suffix}", grey_frames(LEVELS), codec=codec)
    assert frame_numbers(video, 4) == [5, 15, 25, 35]
    assert frame_numbers(video, 2, start=1.0, end=3.0) == [15, 25]
    assert frame_numbers(video, 4, start=3.8) == [38, 38, 39, 39]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_cameras_tags_may_be_in_any_encoding(suffix, tmp_path):
    video = write_video(tmp_path / f"clip.{suffix}", grey_frames(LEVELS), codec="mpeg4")
    content = video.read_bytes()
    assert b"Lavf" in content  # the writer's name, in a tag
    video.write_bytes(content.replace(b"Lavf", "Übér".encode("latin-1")))
    assert frame_numbers(video, 4) == [5, 15, 25, 35]


def test_a_folder_of_frames_is_read_in_counting_order(tmp_path):
    for number, frame in enumerate(grey_frames(LEVELS)):
        Image.fromarray(frame).save(tmp_path / f"frame{number}.png")
    assert frame_numbers(tmp_path, 4) == frame_numbers(grey_frames(LEVELS), 4) == [5, 15, 25, 35]
    assert frame_numbers(tmp_path, 2, start=10, end=30) == [15, 25]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_cut_off_video_is_named_before_training(suffix, vit, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (40, 32, 32, 3), np.uint8)
    whole = write_video(tmp_path / f"whole.{suffix}", noise)
    (cut := tmp_path / f"cut.{suffix}").write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    activities = set()
    learner = Learner(encoder=vit, progress=lambda activity, *_: activities.add(activity))
    with pytest.raises(EverlearnError, match=rf"cut\.{suffix}: .*(cut off|not a readable video)"):
        learner.learn([whole, cut], [1.0, 2.0])
    assert activities == {"Reading"}


def test_a_cut_off_jpeg_is_named(vit, tmp_path):
    Image.fromarray(coloured_images(["red"], side=64)[0][0]).save(path := tmp_path / "cut.jpg")
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(EverlearnError, match=r"cut\.jpg: it is not a readable image"):
        Learner(encoder=vit).learn([path], ["red"])


def test_a_playlist_named_as_a_video_opens_no_other_file(vit, tmp_path):
    write_video(tmp_path / "other.mp4", grey_frames(LEVELS))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(EverlearnError, match="not a readable video"):
        Learner(encoder=vit).learn([tmp_path / "list.mp4"], [1.0])


def test_sixteen_bit_grey_keeps_its_shades_and_transparency_is_white(tmp_path):
    Image.fromarray(np.full((2, 2), 0x8000, np.uint16)).save(tmp_path / "deep.png")
    Image.new("RGBA", (2, 2), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    assert pictures(tmp_path / "deep.png")[0].getpixel((0, 0)) == (128, 128, 128)
    assert pictures(tmp_path / "clear.png")[0].getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("kind", ["image", "video"])
def test_files_from_real_cameras_and_editors_open(kind, real_data):
    files = sorted((real_data / "formats" / f"{kind}s").iterdir())
    assert len(files) > 10
    for file in files:
        count = 3 if kind == "video" else 1
        assert [picture.mode for picture in pictures(file, kind, count)] == ["RGB"] * count, file


@pytest.mark.parametrize("white", [1023, 4095, 65535])
def test_deep_grey_fills_the_range_however_many_of_its_bits_are_used(white, tmp_path):
    Image.fromarray(np.uint16([[0, white // 3, white]])).save(tmp_path / "scan.tif")
    assert np.asarray(pictures(tmp_path / "scan.tif")[0])[0, :, 0].tolist() == [0, 85, 255]


def test_seeking_gives_the_frames_that_decoding_from_the_start_gives(real_data):
    with av.open(file := real_data / "formats/videos/cockatoo.mp4") as container:
        frames = [thumbnail(frame.to_image()) for frame in container.decode(video=0)]
    for quarter, picture in zip((1, 3), pictures(file, "video", 2), strict=True):
        assert abs(thumbnail(picture) - frames[quarter * len(frames) // 4]).max() < 2


def test_a_video_of_one_frame_is_read(tmp_path):
    assert frame_numbers(write_video(tmp_path / "still.mp4", grey_frames([60])), 3) == [10] * 3


def test_photos_are_turned_upright(real_data):
    upright, *turned = (
        thumbnail(pictures(file)[0]) for file in sorted(real_data.glob("formats/images/exif*.jpg"))
    )
    assert len(turned) == 4
    assert all(abs(picture - upright).mean() < 5 for picture in turned)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_video_with_a_rotation_tag_is_turned(degrees, tmp_path):
    upright = np.zeros((32, 48, 3), np.uint8)
    upright[:16, :16] = 255
    # The tag says how far to turn the stored picture counter-clockwise.
    stored = np.ascontiguousarray(np.rot90(upright, -degrees // 90))
    with av.open(str(tmp_path / "turned.mov"), "w") as container:
        stream = container.add_stream("libx264", rate=10)
        stream.codec_context.height, stream.codec_context.width = stored.shape[:2]
        stream.set_display_rotation(degrees)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(stored, format="rgb24")))
        container.mux(stream.encode())
    (picture,) = pictures(tmp_path / "turned.mov", "video")
    assert abs(np.asarray(picture, dtype=float) - upright).mean() < 5


def write_tagged(path, pixels, matrix):
    """The matrix takes a point (x, y) to (a x + c y, b x + d y), as in ISO/IEC 14496-12."""
    content, (a, b, c, d) = write_video(path, pixels[None]).read_bytes(), matrix
    at = content.index(b"tkhd") + 44
    entries = (np.array([a, b, 0, c, d]) * 65536).astype(">i4").tobytes()
    path.write_bytes(content[:at] + entries + content[at + 20 :])
    return path


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), lambda stored: stored.swapaxes(0, 1)),
        ((0, -1, -1, 0), lambda stored: stored[::-1, ::-1].swapaxes(0, 1)),
    ],
)
def test_a_video_with_a_mirror_tag_is_mirrored(matrix, shown, tmp_path):
    stored = np.zeros((32, 48, 3), np.uint8)
    stored[:16, :16] = 255
    (picture,) = pictures(write_tagged(tmp_path / "selfie.mp4", stored, matrix), "video")
    assert abs(np.asarray(picture, dtype=float) - shown(stored)).mean() < 5


def test_frames_are_evenly_spaced_in_time_at_a_variable_rate(tmp_path):
    tenths = [*range(20), *range(20, 120, 5)]
    with av.open(str(path := tmp_path / "screen.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=10, options={"bf": "0"})
        stream.codec_context.height = stream.codec_context.width = 32
        for stamp, pixels in zip(tenths, grey_frames(LEVELS), strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    assert [tenths[n] for n in frame_numbers(path, 4, end=10.0)] == [12, 35, 60, 85]
    assert frame_numbers(path, 4, options={"reader_version": 1}) == [5, 15, 25, 35]


def test_a_stream_that_starts_between_key_frames_keeps_its_clock(tmp_path):
    with av.open(str(whole := tmp_path / "whole.ts"), "w") as container:
        options = {"x264-params": "keyint=10:min-keyint=10:scenecut=0:bframes=0"}
        stream = container.add_stream("libx264", rate=10, options=options)
        stream.codec_context.height = stream.codec_context.width = 32
        for pixels in grey_frames(LEVELS):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    with av.open(whole) as container:
        places = [packet.pos for packet in container.demux(video=0)]
    content = whole.read_bytes()
    (cut := tmp_path / "cut.ts").write_bytes(content[: places[0]] + content[places[4] :])
    assert frame_numbers(cut, 3) == [15, 25, 35]
    assert frame_numbers(cut, 1, start=2.0, end=2.1) == [24]


@pytest.mark.parametrize(
    ("transfer", "signal", "nits"),
    # The signals that ITU-R BT.2408 gives for an 18% grey card and for reference white.
    [(16, 0.38, 26), (18, 0.38, 26), (16, 0.58, 203), (18, 0.75, 203)],
)
def test_hdr_video_is_tone_mapped(transfer, signal, nits, tmp_path):
    with av.open(str(path := tmp_path / "phone.mkv"), "w") as container:
        stream = container.add_stream("ffv1", rate=10)
        stream.codec_context.height, stream.codec_context.width, stream.codec_context.pix_fmt = (
            32,
            32,
            "yuv420p10le",
        )
        stream.codec_context.color_trc, stream.codec_context.color_primaries = transfer, 9
        frame = av.VideoFrame.from_ndarray(
            np.full((32, 32, 3), signal * 65535, np.uint16), format="rgb48le"
        )
        frame.color_trc, frame.color_primaries = transfer, 9
        container.mux(stream.encode(frame))
        container.mux(stream.encode())
    light = nits / 203 if nits < 100 else 0.75
    assert np.mean(pictures(path, "video")[0]) == pytest.approx(255 * light ** (1 / 2.4), abs=3)


def write_scan(path, level, peak):
    Image.fromarray(np.pad(np.uint16([[peak]]), (0, 15), constant_values=level)).save(path)
    return path


@pytest.mark.parametrize("version", [1, 2])
def test_a_model_has_one_scale_for_deep_images_unless_it_is_older(version, vit, tmp_path, caplog):
    scans = [write_scan(tmp_path / f"{level}.png", level, 4000) for level in range(200, 4000, 600)]
    learner = Learner(encoder=vit, options={"reader_version": version})
    learner.learn(scans, np.arange(200.0, 4000, 600)).save(tmp_path / "model")
    twins = [write_scan(tmp_path / f"peak{peak}.png", 800, peak) for peak in (1023, 1024, 4096)]
    scores = [each.score for each in Learner.load(tmp_path / "model").predict(twins)]
    assert (scores[0] == pytest.approx(scores[1])) == (version == 2)
    assert ("peak4096.png: it has levels above the model's white" in caplog.text) == (version == 2)


def test_deep_colour_and_white_is_zero_are_shown_as_meant(tmp_path):
    encoder = av.VideoCodecContext.create("png", "w")
    encoder.width, encoder.height, encoder.pix_fmt = 2, 2, "rgb48be"
    levels = np.full((2, 2, 3), [4095, 1365, 0], np.uint16)
    (packet,) = [
        *encoder.encode(av.VideoFrame.from_ndarray(levels, format="rgb48be")),
        *encoder.encode(None),
    ]
    (tmp_path / "colour.png").write_bytes(bytes(packet))
    assert pictures(tmp_path / "colour.png")[0].getpixel((0, 0)) == (255, 85, 0)
    Image.fromarray(np.uint16([[0, 65535]])).save(tmp_path / "xray.tif", tiffinfo={262: 0})
    assert np.asarray(pictures(tmp_path / "xray.tif")[0])[0, :, 0].tolist() == [255, 0]
