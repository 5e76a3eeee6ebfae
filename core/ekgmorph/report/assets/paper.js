"use strict";
const data = JSON.parse(document.getElementById("data").textContent);

function drawn(parent, tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

// Clears `svg` to a sheet of EKG paper, whose unit is the millimetre.
function drawSheet(svg, paper, sheet) {
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${sheet.width} ${sheet.height}`);
  svg.style.setProperty("--true-width", `${sheet.width}mm`);
  for (const [kind, step] of [["fine", 1], ["bold", 5]]) {
    let d = "";
    for (let x = 0; x <= sheet.width; x += step) d += `M${x} 0V${sheet.height}`;
    for (let y = 0; y <= sheet.height; y += step) d += `M0 ${y}H${sheet.width}`;
    drawn(svg, "path", { class: kind, d });
  }
  for (const baseline of new Set(sheet.places.map((place) => place.y))) {
    const d = "M" + paper.pulse.map(([x, up]) => `${x} ${baseline - up}`).join("L");
    drawn(svg, "path", { class: "trace pulse", d });
  }
  for (const place of sheet.places) {
    drawn(svg, "text", { x: place.x + 0.6, y: place.y - 6 }).textContent = place.label;
  }
}

// The path through every lead of one beat, given in microvolts.
function tracePath(paper, sheet, beat) {
  const point = (place, value, index) => {
    const y = place.y - place.sign * value * paper.mmPerMicrovolt;
    return `${(place.x + index * paper.mmPerPoint).toFixed(2)} ${y.toFixed(2)}`;
  };
  const lead = (place) => "M" + beat[place.lead].map((v, i) => point(place, v, i)).join("L");
  return sheet.places.map(lead).join("");
}
