// Keep the video and the selected decision in step, both ways.

function setUpVideoHint() {
  const folder = pathFromRun(".");
  const show = () => {
    const lines = ["video", "view"].map((command) => commandLine("mario-llm", command, folder));
    byId("video-command").textContent = lines.join("\n");
  };
  byId("shell").addEventListener("change", show);
  show();
}

// The browser's own controls would cover the bottom of the picture, which is where Mario is.
function setUpVideoControls(video) {
  // play() rejects when a decision is chosen before the video has started.
  const toggle = () => (video.paused ? video.play().catch(() => {}) : video.pause());
  const label = () => (byId("play").textContent = video.paused ? "Play" : "Pause");
  byId("play").addEventListener("click", toggle);
  byId("speed").addEventListener("change", ({ target }) => (video.playbackRate = target.value));
  video.addEventListener("click", () => video.controls || toggle());
  video.addEventListener("dblclick", () => video.controls || video.requestFullscreen?.());
  video.addEventListener("fullscreenchange", () => (video.controls = document.fullscreenElement === video));
  video.addEventListener("play", label);
  video.addEventListener("pause", label);
}

function setUpVideo() {
  const video = byId("video");
  setUpVideoControls(video);
  const { steps, starts, rate } = run.video;
  const startOf = new Map(steps.map((number, shot) => [number, starts[shot]]));
  // The step last seen in the video. Only a change of it moves the selection, which may be off the video.
  let onScreen = steps[0];

  function stepNow() {
    const frame = video.currentTime * rate;
    return steps[Math.max(0, starts.findLastIndex((start) => start <= frame))];
  }

  function follow() {
    if (video.readyState === video.HAVE_NOTHING || stepNow() === onScreen) return;
    onScreen = stepNow();
    select(onScreen, video);
  }

  // timeupdate comes about four times a second, which is slower than decisions.
  let nextFrame = 0;
  function followWhilePlaying() {
    cancelAnimationFrame(nextFrame);
    follow();
    if (!video.paused) nextFrame = requestAnimationFrame(followWhilePlaying);
  }

  function showHint() {
    for (const part of [video.parentElement, byId("play"), byId("speed")]) part.hidden = true;
    byId("no-video").hidden = false;
  }

  video.addEventListener("timeupdate", follow);
  video.addEventListener("play", () => {
    if (!video.paused) select(stepNow(), video);
    followWhilePlaying();
  });
  video.addEventListener("error", showHint);
  if (video.error) showHint();

  onSelect((number, source) => {
    byId("off-video").hidden = startOf.has(number);
    if (source === video) return;
    video.pause();
    // The middle of the frame, so that rounding can't land on the step before.
    if (startOf.has(number)) video.currentTime = (startOf.get(number) + 0.5) / rate;
    onScreen = stepNow();
  });
}
