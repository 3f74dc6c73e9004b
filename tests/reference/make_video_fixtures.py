"""Writes tests/fixtures/video: numbered videos, and one frame of each as ffmpeg's rgb24."""

from pathlib import Path

from numbered_video import X265, decode, encode, ffmpeg, numbered_frame
from safetensors.numpy import save_file

FOLDER = Path(__file__).parents[1] / "fixtures/video"
WIDTH, HEIGHT, FRAMES, KEPT_FRAME = 66, 20, 40, 7
AV1 = "-c:v libaom-av1 -cpu-used 8 -crf 40"
X264 = "-c:v libx264 -g 12 -sc_threshold 0 -bf 3 -b_strategy 0"
# From frame 10 on, ten hours have passed, and frame 20's own place is left empty.
LATE = r"-vf setpts=(N+gte(N\,10)*1080000+gte(N\,20))/30/TB -vsync passthrough"
VIDEOS = {
    "av1": f"{AV1} -g 2",
    "av1_long_gop": f"{AV1} -g 20",
    "h264": X264,
    "h264_open_gop": f"{X264} -x264-params open-gop=1",
    "hevc_open_gop": f"{X265}:keyint=12:scenecut=0:b-adapt=0",
    "bt709": f"{X264} -vf scale=out_color_matrix=bt709 -colorspace bt709",
    "full_range": f"{AV1} -g 2 -vf scale=out_range=pc -color_range pc",
    "ten_bit_444": f"{X265} -pix_fmt yuv444p10le",
    "fragments": f"{X264} -movflags frag_keyframe+empty_moov",
    "with_sound": f"-f lavfi -i anullsrc -map 1 -map 0 -shortest {X264} -movflags faststart",
    "late": f"{LATE} {AV1} -g 2",
}


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    frames = [numbered_frame(number, WIDTH, HEIGHT) for number in range(FRAMES)]
    for name, options in VIDEOS.items():
        encode(FOLDER / f"{name}.mp4", frames, options)
    # Cut without encoding, so an edit list hides the first five frames.
    ffmpeg("-ss", "0.16667", "-i", FOLDER / "h264.mp4", "-c", "copy", FOLDER / "trimmed.mp4")
    kept = {name: decode(FOLDER / f"{name}.mp4", WIDTH, HEIGHT)[KEPT_FRAME] for name in VIDEOS}
    save_file(kept, FOLDER / "frames.safetensors")


if __name__ == "__main__":
    main()
