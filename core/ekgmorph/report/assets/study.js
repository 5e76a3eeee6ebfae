
const element = (id) => document.getElementById(id);
const stored = (name) => `ekgmorph ${data.stamp.study} ${name}`;
let reader = localStorage.getItem(stored("reader"));
let answers = [];

function show() {
  element("start").hidden = Boolean(reader);
  element("test").hidden = !reader;
  if (!reader) return element("reader").focus();
  answers = JSON.parse(localStorage.getItem(stored(`answers of ${reader}`))) ?? [];
  const trial = data.trials[answers.length];
  element("question").textContent = trial?.question ?? "That was the last. Press S to save your answers.";
  element("progress").textContent = `${reader}: ${answers.length} of ${data.trials.length} answered`;
  element("pair").hidden = !trial;
  trial?.beats.forEach((beat, side) => {
    const svg = element(side ? "right" : "left");
    drawSheet(svg, data.paper, trial.sheet);
    drawn(svg, "path", { class: "trace beat", d: tracePath(data.paper, trial.sheet, beat) });
  });
}

function record(changed) {
  localStorage.setItem(stored(`answers of ${reader}`), JSON.stringify(changed.slice(0, data.trials.length)));
  show();
}

function setReader(name) {
  localStorage.setItem(stored("reader"), (reader = name));
  show();
}

function save() {
  const file = new Blob([JSON.stringify({ ...data.stamp, reader, answers })], { type: "application/json" });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(file);
  link.download = `answers-${reader.replace(/[^\p{L}\p{N}]+/gu, "-")}.json`;
  link.click();
}

const actions = new Map([
  ["arrowleft", () => record([...answers, "left"])],
  ["arrowright", () => record([...answers, "right"])],
  ["backspace", () => record(answers.slice(0, -1))],
  ["s", save],
  ["escape", () => setReader("")],
]);

document.addEventListener("keydown", (event) => {
  const action = actions.get(event.key.toLowerCase());
  // A key held down would answer pairs that nobody has seen.
  if (!reader || !action || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});
for (const button of document.querySelectorAll("[data-key]")) {
  button.addEventListener("click", () => actions.get(button.dataset.key.toLowerCase())());
}
element("start").addEventListener("submit", (event) => {
  event.preventDefault();
  setReader(element("reader").value.trim());
  element("reader").value = "";
});
show();
