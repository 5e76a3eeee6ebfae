
const FRAME_MS = 110;
const MISSING = "\u2013";
const fixed = (value, digits) => (value === null ? MISSING : value.toFixed(digits));
const score = (value) => (value === null ? MISSING : value.toPrecision(3));
const percent = (share) => (share === null ? MISSING : `${Math.round(100 * share)}%`);
const sum = (values) => values.reduce((total, value) => total + value, 0);

function fillTable(table, header, rows) {
  table.hidden = !rows.length;
  const fill = (section, lines) => section.replaceChildren(...lines.map((line) => {
    const row = document.createElement("tr");
    line.forEach((text, column) => {
      const isHeading = column === 0 || section === table.tHead;
      row.appendChild(document.createElement(isHeading ? "th" : "td")).textContent = text;
    });
    return row;
  }));
  fill(table.createTHead(), [header]);
  fill(table.tBodies[0] ?? table.createTBody(), rows);
}

function showEvidence(part, player, evidence) {
  const scores = (evidence?.scores ?? []).map(([name, ...pair]) => [name, ...pair.map(score)]);
  if (evidence && evidence.judged[0] !== null) {
    const way = evidence.transfer === null ? "" : `, ${percent(evidence.transfer)} of its way`;
    scores.push([`${player.outcome}, by the judge${way}`, ...evidence.judged.map(score)]);
  }
  fillTable(part("outcomes"), ["Outcome", "Before", "After"], scores);

  const shares = evidence?.shares ?? [];
  const rows = shares.map((own) => [...own, sum(own)]);
  if (rows.length) rows.push(rows[0].map((_, column) => sum(rows.map((row) => row[column]))));
  const names = [...player.modelLeads, "All"];
  fillTable(part("used"), ["Lead", ...player.parts, "All"],
    rows.map((row, lead) => [names[lead], ...row.map(percent)]));
  shares.forEach((own, lead) => own.forEach((share, column) => {
    const colour = share > 0 ? "11 98 214" : "217 115 13";
    const cell = part("used").tBodies[0].rows[lead].cells[column + 1];
    cell.style.background = `rgb(${colour} / ${Math.min(0.55, 1.5 * Math.abs(share))})`;
  }));
}

function showMeasurements(part, player, measured, frame) {
  const intervals = { pr_ms: "PR, ms", qrs_ms: "QRS, ms", qt_ms: "QT, ms", axis_deg: "Axis, \u00b0" };
  fillTable(part("intervals"), ["", "Original", "This frame"], Object.entries(intervals).map(
    ([name, label]) => [label, fixed(measured[name][0], 0), fixed(measured[name][frame], 0)]));
  const pair = (name, lead) =>
    [0, frame].map((at) => fixed(measured[name][at][lead], 2)).join(" \u2192 ");
  fillTable(part("amplitudes"), ["mV", "ST", "R", "T"], player.leads.map(
    (label, lead) => [label, ...["st_mv", "r_mv", "t_mv"].map((name) => pair(name, lead))]));
}

function startPlayer(root, player) {
  const part = (name) => root.querySelector(`[data-part=${name}]`);
  const [slider, button, svg] = [part("frame"), part("play"), part("paper")];
  let morph, sheet, trace, timer;

  function showFrame() {
    const frame = slider.valueAsNumber;
    trace.setAttribute("d", tracePath(player.paper, sheet, morph.frames[frame]));
    part("score").textContent = score(morph.scores[frame]);
    part("sentence").textContent = frame ? morph.sentences[frame] : "The beat as it was given.";
    showMeasurements(part, player, morph.measured, frame);
  }

  function showMorph() {
    morph = player.morphs[part("morph").selectedIndex];
    sheet = morph[part("order").value];
    drawSheet(svg, player.paper, sheet);
    const original = tracePath(player.paper, sheet, morph.frames[0]);
    drawn(svg, "path", { class: "trace original", d: original });
    trace = drawn(svg, "path", { class: "trace morphed" });
    part("start").textContent = score(morph.scores[0]);
    part("status").textContent = morph.status.replaceAll("_", " ");
    part("flags").textContent = morph.flags.join(", ").replaceAll("_", " ");
    showEvidence(part, player, morph.evidence);
    showFrame();
  }

  function pause() {
    clearInterval(timer);
    timer = undefined;
    button.textContent = "Play";
  }

  function play() {
    if (slider.value === slider.max) slider.value = 0;
    button.textContent = "Pause";
    showFrame();
    timer = setInterval(() => {
      slider.stepUp();
      showFrame();
      if (slider.value === slider.max) pause();
    }, FRAME_MS);
  }

  part("morph").replaceChildren(...player.morphs.map((own) => new Option(own.id)));
  slider.max = player.morphs[0].frames.length - 1;
  slider.value = slider.max;
  slider.addEventListener("input", () => { pause(); showFrame(); });
  button.addEventListener("click", () => (timer ? pause() : play()));
  for (const name of ["morph", "order"]) part(name).addEventListener("change", showMorph);
  showMorph();
}

for (const root of document.querySelectorAll("[data-player]")) {
  startPlayer(root, data[root.dataset.player]);
}
