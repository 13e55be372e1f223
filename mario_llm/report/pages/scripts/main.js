if (run.steps.length) {
  onSelect(showDetail);
  setUpShell();
  setUpList();
  setUpTimeline();
  setUpVideoHint();
  if (run.video) setUpVideo();
  setUpCorrection();
  setUpKeys();
  setUpAddress();
} else {
  byId("detail").append(...run.beforeAnyStep.map(aftermathView));
}
