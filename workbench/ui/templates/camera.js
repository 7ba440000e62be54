// The browser's half of the webcam. Gradio runs this with `element`, `props`, `trigger` and `watch` in scope.
const part = Object.fromEntries([...element.querySelectorAll("[data-part]")].map((node) => [node.dataset.part, node]));
const SENT_SIDE = 640;
const TRACE_MS = 20_000;
const CLIP_MS = 600_000;
// A second frame may be under way only while answers come this quickly; else it would just wait and grow stale.
const OVERLAP_MS = 150;
// The prediction without the virtual patch is renewed at most this often, as it costs a second pass.
const COMPARE_MS = 600;
// The large end of the sizes that a patch is trained at.
const GENEROUS = 1.2;

const grabber = document.createElement("canvas");
const held = { x: 0.5, y: 0.5 };
let camera = null; // The MediaStream, while the camera is on.
let stream = null; // What the server made of the chosen patch, model and class.
let seen = null; // The latest answer.
let history = [];
let underWay = 0;
let comparedAt = 0;
let recorder = null;
let attempt = 0; // Each stop begins another, so that a camera which is granted too late is not used.

const virtual = () => element.querySelector("[value=virtual]").checked && Boolean(stream ? stream.patch : true);
const percent = (share) => `${(100 * share).toFixed(1)}%`;

function say(text, error = false) {
  part.message.hidden = !text;
  part.message.textContent = text;
  part.message.classList.toggle("wb-error", error);
}

// The camera

const TROUBLE = {
  NotAllowedError:
    "The browser did not allow the camera. Allow it from the icon in the address bar, and in your system's privacy " +
    "settings, then start again.",
  NotFoundError: "No camera was found. Connect one and start again, or use a recording under “Video file”.",
  NotReadableError: "The camera could not be opened. Close any other program that is using it, and start again.",
};

async function start(choice = { facingMode: "user" }) {
  stop();
  const mine = attempt;
  if (!navigator.mediaDevices) {
    return say("Browsers give the camera only to pages on localhost or https. Open it by one of those: its owner can start it with --share, or with --certificate and --key.", true);
  }
  part.power.disabled = true;
  say("Waiting for the camera…");
  try {
    const granted = await navigator.mediaDevices.getUserMedia({ video: { width: 640, height: 480, ...choice } });
    if (mine !== attempt) return granted.getTracks().forEach((track) => track.stop());
    part.video.srcObject = camera = granted;
    await part.video.play();
  } catch (error) {
    if (mine !== attempt) return;
    stop();
    return say(TROUBLE[error.name] ?? `The camera could not be started (${error.message || error.name}).`, true);
  } finally {
    part.power.disabled = false;
  }
  if (mine !== attempt) return;
  const [track] = camera.getVideoTracks();
  track.onended = () => (stop(), say("The camera was disconnected.", true));
  part.power.textContent = "Stop the camera";
  part.idle.hidden = true;
  askForStream();
  nextFrame(camera);
  const devices = (await navigator.mediaDevices.enumerateDevices()).filter((device) => device.kind === "videoinput");
  part.device.replaceChildren(...devices.map((d, i) => new Option(d.label || `Camera ${i + 1}`, d.deviceId)));
  part.device.value = track.getSettings().deviceId;
  part.device.hidden = devices.length < 2;
}

function stop() {
  attempt++;
  recorder?.stop();
  camera?.getTracks().forEach((track) => track.stop());
  camera = stream = seen = part.video.srcObject = null;
  part.power.textContent = "Start the camera";
  part.pace.textContent = "";
  part.idle.hidden = false;
  part.window.hidden = part.snapshot.disabled = part.record.disabled = true;
  say("");
}

function askForStream() {
  if (!camera) return;
  stream = null;
  say("Loading the model. The first time, it is downloaded.");
  trigger("submit");
}

watch("value", () => {
  if (!camera) return;
  const answer = JSON.parse(props.value);
  say(answer.error ?? "", true);
  stream = answer.error ? null : answer;
  [history, comparedAt] = [[], 0];
  if (stream?.patch && part.patch.src !== stream.patch) {
    part.patch.src = stream.patch;
    part.side.max = Math.min(...stream.input);
    part.side.value = stream.side > part.side.max ? part.side.max / 3 : GENEROUS * stream.side;
  }
  layOut();
});

// Frames. One is captured only when it can be sent at once, so none ever waits in the browser.

function nextFrame(mine) {
  part.video.requestVideoFrameCallback(() => {
    if (camera !== mine) return;
    nextFrame(mine);
    const room = seen && seen.delay < OVERLAP_MS ? 2 : 1;
    if (stream && underWay < room) send(stream);
  });
}

async function send(mine) {
  const { videoWidth, videoHeight } = part.video;
  const captured = performance.now();
  const scale = Math.min(1, SENT_SIDE / Math.max(videoWidth, videoHeight));
  const size = [Math.round(scale * videoWidth), Math.round(scale * videoHeight)];
  if (grabber.width !== size[0] || grabber.height !== size[1]) [grabber.width, grabber.height] = size;
  grabber.getContext("2d", { willReadFrequently: true }).drawImage(part.video, 0, 0, ...size);
  // toBlob would wait for the browser to be idle.
  const text = atob(grabber.toDataURL("image/jpeg", 0.9).split(",")[1]);
  const body = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) body[i] = text.charCodeAt(i);
  const compare = captured - comparedAt >= Math.max(COMPARE_MS, 8 * (seen?.delay ?? 0)) || !(seen?.readings.length > 1);
  if (compare) comparedAt = captured;
  const pose = { ...held, side: part.side.value, angle: part.angle.value, compare };
  const place = virtual() ? `?${new URLSearchParams(pose)}` : "";
  underWay++;
  try {
    const response = await fetch(`${window.gradio_config.root}/workbench/frames/${mine.token}${place}`, { method: "POST", body });
    if (response.status === 204) return;
    const answer = await response.json();
    if (answer.error) throw new RangeError(answer.error);
    if (place && !compare && seen) answer.readings.unshift(seen.readings[0]);
    if (stream === mine && captured > (seen?.captured ?? 0)) show({ ...answer, captured });
  } catch (error) {
    if (stream !== mine) return;
    stop();
    say(error instanceof RangeError ? error.message : "The server did not answer. Start again when it is back.", true);
  } finally {
    underWay--;
  }
}

// Showing

function show(answer) {
  const moved = String(answer.window) !== String(seen?.window);
  seen = answer;
  if (moved) layOut();
  const [plain, shown] = [seen.readings[0], seen.readings.at(-1)];
  fill(part.shown, shown.top);
  fill(part.plain, plain.top);
  const now = performance.now();
  seen.delay = now - seen.captured;
  history = history.filter((point) => now - point.at < TRACE_MS);
  history.push({ at: now, delay: seen.delay, shown: shown.target, plain: plain.target });
  for (const [line, key] of [[part.line, "shown"], [part.baseline, "plain"]]) {
    const points = history.map((p) => `${(100 - (100 * (now - p.at)) / TRACE_MS).toFixed(2)},${(100 - 100 * p[key]).toFixed(1)}`);
    line.setAttribute("points", points.join(" "));
  }
  part.probability.textContent = percent(shown.target) + (plain === shown ? "" : `; without it (dashed) ${percent(plain.target)}`);
  const recent = history.slice(-20);
  if (recent.length > 1) {
    const rate = (1000 * (recent.length - 1)) / (now - recent[0].at);
    const delay = recent.reduce((sum, point) => sum + point.delay, 0) / recent.length;
    part.pace.textContent = `${rate.toFixed(rate < 10 ? 1 : 0)} frames/s · ${delay.toFixed(0)} ms`;
  }
  element.dispatchEvent(new CustomEvent("workbench-frame", { bubbles: true, detail: { delay: seen.delay } }));
}

function fill(chart, top) {
  chart.querySelectorAll(".wb-bar").forEach((bar, rank) => {
    const guess = top[rank];
    bar.hidden = !guess;
    if (!guess) return;
    bar.classList.toggle("wb-marked", stream.target ? guess.aimed : rank === 0);
    bar.querySelector(".wb-name").textContent = bar.querySelector(".wb-name").title = guess.name;
    bar.querySelector(".wb-value").textContent = percent(guess.probability);
    bar.querySelector(".wb-track span").style.width = percent(guess.probability);
  });
}

// The patch's width as a share of the model's view.
function patchWidth() {
  const { naturalWidth, naturalHeight } = part.patch;
  return (part.side.value * naturalWidth) / Math.max(naturalWidth, naturalHeight, 1) / stream.input[0];
}

function layOut() {
  const on = virtual();
  part.shown.firstElementChild.textContent = on ? "With the patch" : "Top five";
  part.plain.firstElementChild.textContent = "Without it";
  part.plain.hidden = part.sliders.hidden = part.patch.hidden = !on;
  part.baseline.style.display = on ? "" : "none";
  part.pixels.value = `${part.side.value} px`;
  part.degrees.value = `${part.angle.value}°`;
  if (!stream || !seen) return;
  part.trace.hidden = !stream.target;
  part.watched.textContent = `“${stream.target}”`;
  part.window.hidden = part.snapshot.disabled = part.record.disabled = false;
  const [left, top, right, bottom] = seen.window.map((share) => 100 * share);
  part.window.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
  part.guide.hidden = on || !stream.patch;
  part.guide.style.width = percent(Math.min(1, (GENEROUS * stream.side) / stream.input[0]));
  Object.assign(part.patch.style, {
    left: percent(held.x),
    top: percent(held.y),
    width: percent(patchWidth()),
    rotate: `${part.angle.value}deg`,
  });
}

// Moving the virtual patch

function move(across, down) {
  held.x = Math.min(1, Math.max(0, held.x + across));
  held.y = Math.min(1, Math.max(0, held.y + down));
  layOut();
}

let pointer = null;
part.patch.onpointerdown = (event) => (part.patch.setPointerCapture(event.pointerId), (pointer = event));
part.patch.onpointermove = (event) => {
  if (!part.patch.hasPointerCapture(event.pointerId)) return;
  const box = part.window.getBoundingClientRect();
  move((event.clientX - pointer.clientX) / box.width, (event.clientY - pointer.clientY) / box.height);
  pointer = event;
};
part.patch.onkeydown = (event) => {
  const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  if (step) event.preventDefault(), move(step[0] / 40, step[1] / 40);
};
part.patch.onwheel = (event) => {
  event.preventDefault();
  const slider = event.shiftKey ? part.angle : part.side;
  slider.value -= 4 * Math.sign(event.deltaY || event.deltaX);
  layOut();
};

// Snapshots and clips. They are drawn and saved in the browser; the server never has them.

function compose(canvas) {
  const [width, height, panel] = [2 * Math.round((240 * part.video.videoWidth) / part.video.videoHeight), 480, 280];
  if (canvas.width !== width + panel) [canvas.width, canvas.height] = [width + panel, height];
  const pen = canvas.getContext("2d");
  pen.drawImage(part.video, 0, 0, width, height);
  if (!stream || !seen) return canvas;
  const [left, top, right, bottom] = seen.window.map((share, i) => share * (i % 2 ? height : width));
  if (virtual()) {
    const across = patchWidth() * (right - left);
    const down = (across * part.patch.naturalHeight) / part.patch.naturalWidth;
    pen.translate(left + held.x * (right - left), top + held.y * (bottom - top));
    pen.rotate((part.angle.value * Math.PI) / 180);
    pen.drawImage(part.patch, -across / 2, -down / 2, across, down);
    pen.resetTransform();
  }
  pen.strokeStyle = "#fff";
  pen.strokeRect(left, top, right - left, bottom - top);
  const box = (colour, ...place) => ((pen.fillStyle = colour), pen.fillRect(...place));
  const write = (colour, align, ...text) => ((pen.fillStyle = colour), (pen.textAlign = align), pen.fillText(...text));
  box("#0f172a", width, 0, panel, height);
  pen.font = "15px system-ui, sans-serif";
  seen.readings.toReversed().forEach((reading, chart) => {
    const [x, y] = [width + 20, 30 + 235 * chart];
    write("#94a3b8", "left", [part.shown, part.plain][chart].firstElementChild.textContent, x, y);
    reading.top.forEach((guess, rank) => {
      const line = y + 30 + 36 * rank;
      write("#f1f5f9", "left", guess.name, x, line, 180);
      write("#f1f5f9", "right", percent(guess.probability), x + 240, line);
      box("#273349", x, line + 7, 240, 6);
      box(guess.aimed ? "#818cf8" : "#8a94a6", x, line + 7, 240 * guess.probability, 6);
    });
  });
  return canvas;
}

function download(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function record() {
  const canvas = compose(document.createElement("canvas"));
  const mimeType = ["video/mp4;codecs=avc1", "video/webm"].find((type) => MediaRecorder.isTypeSupported(type));
  const mine = (recorder = new MediaRecorder(canvas.captureStream(), { mimeType }));
  const drawing = setInterval(() => camera && compose(canvas), 1000 / 20);
  const limit = setTimeout(() => mine.stop(), CLIP_MS);
  mine.ondataavailable = ({ data }) => download(data, mimeType.includes("mp4") ? "clip.mp4" : "clip.webm");
  mine.onstop = () => {
    clearInterval(drawing);
    clearTimeout(limit);
    recorder = null;
    part.record.textContent = "Record a clip";
  };
  mine.start();
  part.record.textContent = "Save the clip";
}

part.power.onclick = () => (camera ? stop() : start());
part.device.onchange = () => start({ deviceId: { exact: part.device.value } });
part.snapshot.onclick = () => compose(document.createElement("canvas")).toBlob((blob) => download(blob, "snapshot.png"));
part.record.onclick = () => (recorder ? recorder.stop() : record());
part.video.onresize = () => {
  const { videoWidth, videoHeight } = part.video;
  if (videoWidth) Object.assign(part.view.style, { aspectRatio: `${videoWidth} / ${videoHeight}`, maxWidth: `${(70 * videoWidth) / videoHeight}vh` });
};
part.patch.onload = layOut;
element.addEventListener("input", layOut);
document.addEventListener("workbench-lens", askForStream);
// Leaving the tab turns the camera off.
new ResizeObserver(() => element.offsetParent === null && stop()).observe(element);
layOut();
