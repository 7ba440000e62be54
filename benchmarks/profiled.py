"""Make one call of the Python interface in this new process, and print where its time went, as JSON."""

import json
import sys
import threading
import time
import traceback
from collections import Counter
from pathlib import Path
from types import FrameType

import psutil

# The first part that has a function or a file on the stack gets the sample. What none claims is loading.
_PARTS = {
    "Start-up": {"_find_and_load"},
    "Drawing": {"report_html", "drawing.py"},
    "Saving": {"save", "png_bytes", "write_file", "write_json", "_conclude", "mux"},
    "Judging": {"judge", "judging.py", "_classify"},
    "Attack": {"_phases"},
}
_PASSES = {"_call_impl", "_engine_run_backward"}
PARTS = ["Start-up", "Loading", "Attack", "Judging", "Drawing", "Saving"]


def parts_of(frame: FrameType) -> list[str]:
    codes = [caller.f_code for caller, _ in traceback.walk_stack(frame)]
    names = {name for code in codes for name in (code.co_name, code.co_filename.rpartition("/")[2])}
    part = next((part for part, signs in _PARTS.items() if signs & names), "Loading")
    return [part, *["Model"] * bool(part != "Start-up" and names & _PASSES)]


def main() -> None:
    seconds: dict[str, float] = Counter()  # type: ignore[assignment]
    process, done, main_thread = psutil.Process(), threading.Event(), threading.get_ident()

    def sample() -> None:
        last = time.perf_counter()
        while not done.wait(0.02):
            now = time.perf_counter()
            for part in parts_of(sys._current_frames()[main_thread]):
                seconds[part] += now - last
            seconds["Memory"], last = max(seconds["Memory"], process.memory_info().rss / 2**30), now

    (sampler := threading.Thread(target=sample, daemon=True)).start()
    import workbench

    function, settings, out = sys.argv[1:]
    getattr(workbench, function)(**json.loads(settings), out=Path(out))
    done.set()
    sampler.join()
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
