const NARROW = 600, LEAST_PLOT = 150, FILTERED_FROM = 8;

function visit(spec, change) {
  if (spec === null || typeof spec !== "object") return;
  change(spec);
  for (const [key, part] of Object.entries(spec)) if (key !== "datasets") visit(part, change);
}

// Labels and legends take what they need, so a chart is drawn once to measure them, and again to fill its place.
async function drawChart(figure) {
  const place = figure.querySelector(".chart"), room = place.clientWidth;
  const spec = JSON.parse(figure.querySelector("script").textContent);
  if (room < NARROW) {
    spec.config.legend = { ...spec.config.legend, orient: "bottom", columns: 2, labelLimit: room / 2 - 50 };
    spec.config.axisQuantitative = { tickCount: 4 };
    visit(spec, (part) => {
      if (part.hconcat) [part.vconcat, part.hconcat] = [part.hconcat, undefined];
      if (part.axis?.labelLimit) Object.assign(part.axis, { labelLimit: room / 3, minExtent: 0 });
    });
  }
  const embed = async () => {
    figure.view?.finalize();
    figure.view = (await vegaEmbed(place, structuredClone(spec), { renderer: "svg", actions: false })).view;
  };
  await embed();
  const spare = room - place.querySelector("svg").width.baseVal.value - 2;
  const widen = (part, extra) => {
    if (typeof part.width === "number") part.width = Math.max(LEAST_PLOT, part.width + extra);
    for (const each of part.vconcat ?? []) widen(each, extra);
    for (const each of part.hconcat ?? []) widen(each, extra / part.hconcat.length);
  };
  widen(spec, spare);
  await embed();
  figure.drawnFor = room;
  figure.whole = figure.querySelector(".zoom") && figure.view.scale("x").domain();
}

// A closed section is drawn when it is opened, so that a page of many runs loads at once.
async function draw(section) {
  for (const figure of section.querySelectorAll("figure")) {
    if (figure.dataset.state === "drawing" || figure.drawnFor === figure.querySelector(".chart").clientWidth) continue;
    figure.dataset.state = "drawing";
    try {
      await drawChart(figure);
      figure.dataset.state = "drawn";
    } catch (error) {
      figure.dataset.state = "failed";
      figure.querySelector(".chart").textContent = `This chart cannot be drawn: ${error.message}`;
      console.error(error);
    }
    await new Promise((resolve) => setTimeout(resolve));
  }
}

function move(figure, zoom, pan) {
  const [from, to] = figure.view.scale("x").domain(), [first, last] = figure.whole;
  const length = Math.min((to - from) * zoom, last - first);
  const start = Math.max(first, Math.min((from + to - length) / 2 + pan * length, last - length));
  figure.view.signal("zoom_start", [start, start + length]).runAsync();
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0], column = heading.cellIndex;
  const rows = [...body.rows], isNumber = rows.some((row) => row.cells[column].dataset.key);
  const sign = heading.ariaSort ? (heading.ariaSort === "ascending" ? -1 : 1) : isNumber ? -1 : 1;
  const number = (row) => Number(row.cells[column].dataset.key ?? -sign * -Number.MAX_VALUE);
  const words = (row) => row.cells[column].textContent;
  rows.sort((a, b) => sign * (isNumber ? number(a) - number(b) : words(a).localeCompare(words(b), "en", { numeric: true })));
  body.append(...rows);
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
}

function addFilter(table) {
  const box = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter", ariaLabel: "Filter" });
  box.addEventListener("input", () => {
    const words = box.value.toLowerCase().split(/\s+/);
    for (const row of table.tBodies[0].rows) {
      const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
  });
  table.parentNode.before(box);
}

// Charts above the target grow as they are drawn, so it is scrolled to again afterwards.
async function showLinked() {
  const target = document.getElementById(location.hash.slice(1)), section = target?.closest("details");
  if (section) section.open = true;
  await drawOpen();
  const accused = target?.querySelector(".accused");
  if (accused && !target.matches("details")) accused.closest(".table").scrollTop = accused.offsetTop - 60;
  target?.scrollIntoView();
}

let drawing = Promise.resolve();
function drawOpen() {
  return (drawing = drawing.then(async () => {
    for (const section of document.querySelectorAll("details.section[open]")) await draw(section);
  }));
}

addEventListener("click", ({ target }) => {
  if (target.matches("th")) sortBy(target);
  const figure = target.matches(".zoom button") && target.closest("figure");
  if (figure?.view) move(figure, Number(target.dataset.zoom ?? 1), Number(target.dataset.pan ?? 0));
});
for (const table of document.querySelectorAll("table")) if (table.rows.length > FILTERED_FROM) addFilter(table);
let resized;
addEventListener("resize", () => (clearTimeout(resized), (resized = setTimeout(drawOpen, 200))));
addEventListener("toggle", drawOpen, true);
addEventListener("hashchange", showLinked);
showLinked();
