// The state of the play, as a heading, a banner and the buttons that make sense now.

const HOW_TO_CORRECT = "Click a step to correct it and replay from there.";
const FAILURES = { died: "Mario died", stuck: "Mario is stuck", timed_out: "Time is up", looped: "Mario went the wrong way" };
const ENDINGS = {
  cleared: ["Cleared!"],
  warped: ["Mario took a warp"],
  interrupted: ["Stopped, and saved", "You can go on now, or later from Runs."],
  budget: ["The cap is reached", "Another call could pass it. Raise it to go on."],
  decision_limit: ["The limit of decisions is reached", "Going on doubles it."],
  invalid_replies: ["The model gave no valid move", "That happened three times in a row."],
  moves_ended: ["The moves have run out"],
};
const ABOUT_A_TOWN = ["A town", "Its residents plan, meet, talk and remember.\nYou watch from above, and can step in."];
const UNFINISHED = ["interrupted", "budget", "error", "decision_limit"];

function bannerOf({ page, phase, outcome, problem, message, working, why_paused, is_halting, model }) {
  if (phase === "ended" && (problem || outcome === "error")) return ["The play stopped", problem || message];
  if (phase === "ended" && !page) return ["Stopped before the first step"];
  if (phase === "ended" && outcome in FAILURES) return [FAILURES[outcome], model === "human" ? "" : HOW_TO_CORRECT];
  if (phase === "ended") return ENDINGS[outcome] ?? [outcome.replaceAll("_", " ")];
  if (phase === "paused") return ["Paused", why_paused];
  if (phase === "ready") return ["Your turn", "The game starts with your first button."];
  if (working || phase === "loading") return ["Loading…", working];
  return is_halting ? ["Finishing this move…"] : [];
}

function showControls() {
  const isEnded = play.phase === "ended";
  const isModel = play.model !== "human";
  const canGoOn = isEnded ? play.page && UNFINISHED.includes(play.outcome) : play.is_halting;
  const shown = {
    "go-on": canGoOn,
    raise: isEnded && play.outcome === "budget",
    pause: !isEnded && !canGoOn,
    "take-over": isModel && !play.has_controller && (!isEnded || canGoOn),
    "hand-back": isModel && play.has_controller && !isEnded,
    stop: !isEnded,
    again: isEnded,
    "run-page": isEnded && steps.size > 0,
  };
  for (const [id, isShown] of Object.entries(shown)) byId(id).hidden = !isShown;
  byId("controls").hidden = false;
  byId("run-page").href = play.page;
}

function showState() {
  const isChoosing = shownPanel === "setup" && (!play || play.phase === "ended");
  lookAt(isChoosing ? setup.stage.value || null : chosen);
  switchPad(["ready", "driving"].includes(play?.phase));
  showBanner(...(lookedAt !== null ? [] : play ? bannerOf(play) : shownPanel === "new-town" ? ABOUT_A_TOWN : []));
  Object.assign(byId("past"), { hidden: typeof lookedAt !== "number", textContent: `Just before step ${lookedAt}` });
  showWords();
  if (play) showControls();
}

function showHeading() {
  const step = steps.get(tip);
  byId("title").replaceChildren(play.model === "human" ? "You" : play.model, element("span.muted", ` on ${play.stage}`));
  byId("labels").replaceChildren(...play.labels.map((label) => chipView(["label", label])));
  const spent = play.calls && `${play.calls} call${play.calls > 1 ? "s" : ""}, ${play.cost}${play.cost === "$0.00" ? "" : ` of $${play.max_cost}`}`;
  byId("totals").textContent = [step?.standing, step?.reach, step && `step ${step.number}`, spent].filter(Boolean).join(" · ");
  byId("progress").value = step?.progress ?? 0;
}

on("play", () => {
  showHeading();
  showPanel("step");
  // Only now does a phone show the list, which can't be scrolled while it is hidden.
  showLatest();
  scrollTo(0, 0);
});

on("status", ({ status }) => {
  const { phase: before, is_halting: wasHalting } = play;
  play = status;
  const goesOn = !["ended", "paused"].includes(play.phase) && !play.is_halting;
  if (goesOn && (play.phase !== before || wasHalting)) choose(null);
  if (play.phase !== before) byId("new-cap").value = 2 * play.max_cost || 1;
  showHeading();
  showState();
});

on("form", ({ page, open_town }) => play || shownPanel || showPanel(open_town ? "new-town" : page ? "runs" : "setup"));
on("open", () => shownPanel === "runs" && ask("list_runs"));
on("step", showHeading);

// A slow model holds the picture still, which must not look like a fault.
let thinkingTimer;
function awaitMotion() {
  byId("thinking").hidden = true;
  clearTimeout(thinkingTimer);
  thinkingTimer = setTimeout(() => (byId("thinking").hidden = play?.phase !== "playing" || lookedAt !== null), 700);
}
on("frame", awaitMotion);
on("status", awaitMotion);

on("choice", showState);
on("panel", showState);

byId("go-on").onclick = () => ask("go_on", byId("raise").hidden ? {} : { max_cost: byId("new-cap").valueAsNumber });
for (const id of ["pause", "stop", "take-over", "hand-back"]) byId(id).onclick = () => ask(id.replace("-", "_"));
byId("run-page").onclick = warnOfWait;
byId("again").onclick = () => {
  showPanel("setup");
  if (play.model === "human" && setup.model.value === "human") setup.requestSubmit();
  else byId("side").scrollIntoView({ block: "nearest", behavior: "smooth" });
};

addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && play && play.phase !== "ended") ask(play.is_halting ? "go_on" : "pause");
});
addEventListener("blur", () => play?.phase === "driving" && ask("pause"));

connect();
