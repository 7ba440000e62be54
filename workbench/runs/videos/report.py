"""A video run in words."""

from markupsafe import Markup

from workbench.runs import wording
from workbench.runs.folder import Run
from workbench.runs.markup import parts
from workbench.runs.records import VideoSummary
from workbench.runs.wording import Digest, Headline, Table, counted, percent


def digest(run: Run) -> Digest:
    manifest, summary = run.manifest, run.summary
    title, notes = f"Video on {manifest.model.source}", wording.mishaps(manifest)
    provenance = f"Each frame was judged by {wording.stock_models(manifest)}. It {wording.took(manifest, 'judge')}."
    if not isinstance(summary, VideoSummary):
        return Digest(title, Headline("No video was classified.", "void"), notes, provenance, [])
    if manifest.status == "stopped":
        notes.insert(0, "Stopped; the frames up to there were kept.")
    rows = [
        [video.source, str(video.frames), wording.duration(video.seconds), video.commonest]
        + [f"{video.successes} of {video.count}"] * bool(summary.target_name)
        for video in summary.videos
    ]
    header = ["Video", "Frames", "Length", "Most often"] + [f"“{summary.target_name}”"] * bool(summary.target_name)
    return Digest(title, _headline(summary), notes, provenance, [Table(header, rows)])


def _headline(summary: VideoSummary) -> Headline:
    """Neighbouring frames are nearly the same picture, so no interval is given."""
    successes, count = sum(v.successes or 0 for v in summary.videos), sum(v.count or 0 for v in summary.videos)
    if not count:
        frames = counted(sum(video.frames for video in summary.videos), "frame")
        return Headline(f"Classified {frames} of {counted(len(summary.videos), 'video')}.", "void")
    text = f"The model chose “{summary.target_name}” in {successes} of {count} frames: {percent(successes / count)}."
    return Headline(text, wording.outcome(successes / count))


def body(run: Run) -> Markup:
    return Markup().join(parts.table(table) for table in digest(run).tables)
